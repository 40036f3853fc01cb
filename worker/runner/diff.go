package runner

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/drover/drover/bus/store"
	"github.com/drover/drover/schema"
	"github.com/drover/drover/worker/sandbox"
)

// maxDiffFiles bounds the names of a Diff's files together, in bytes.
const maxDiffFiles = 16 << 20

// diffScript takes the base, and prints the changed files and then the patch. It has
// a repository of its own in the home, which only borrows the workspace's objects: the
// agent's settings, refs and index flags have no say, and nothing is written there.
// The agent's index tells only which submodules there are, and which ignored files were
// added all the same.
const diffScript = `
[ ${#1} = 40 ] || export GIT_DEFAULT_HASH=sha256
export GIT_CONFIG_NOSYSTEM=1 GIT_DIR="$HOME/git"
git init --quiet --bare --template=
git config core.bare false
git config core.excludesFile "$PWD/.git/info/exclude"
export GIT_WORK_TREE="$PWD" GIT_ALTERNATE_OBJECT_DIRECTORIES="\"$PWD/.git/objects\""
if ! git read-tree "$1" 2>/dev/null; then
	echo "the cloned commit $1 is no longer in the workspace's .git" >&2
	exit 1
fi
tracked() { GIT_INDEX_FILE="$PWD/.git/index" git ls-files --stage "$@"; }
{ tracked --cached --ignored --exclude-standard; tracked | sed -n '/^160000 /p'; } | git update-index --index-info
# Git enters another repository's folder only if the index has a file there.
for depth in 1 2 3 4; do
	inner=$(git ls-files --others --exclude-standard | sed -n 's|/\("*\)$|/.drover-placeholder\1|p')
	[ -n "$inner" ] || break
	printf '%s\n' "$inner" | sed "s|^|100644 $(git hash-object /dev/null)	|" | git update-index --index-info
done
git update-index -q --unmerged --refresh >/dev/null
# Git would look into a submodule with that one's own settings, which can run commands.
{ echo .; git ls-files --stage | sed -n 's|^160000 [^	]*	\("*\)|\1:(exclude,literal)|p'; } |
	GIT_ALTERNATE_OBJECT_DIRECTORIES= git add --all --intent-to-add --no-warn-embedded-repo --pathspec-from-file=-
git diff -z --raw --patch --binary --no-renames --ignore-submodules=dirty "$1" --`

var errDiffTooLarge = schema.Errorf(schema.CodeTooLarge, "the diff is over the limit of %d MiB, or has too many files", schema.MaxPatchSize>>20)

// Diff compares a workspace, as Inspect shows it, with the commit that was cloned.
func Diff(ctx context.Context, box *sandbox.Sandbox, base string, blobs store.Blobs) (schema.Diff, error) {
	diff := schema.Diff{Base: base}
	var readErr error
	err := runGit(box, diffScript, []string{base}, func(stdout io.Reader) error {
		output := bufio.NewReaderSize(stdout, schema.MaxInlineSize+1)
		if diff.Files, readErr = readChangedFiles(output); readErr == nil {
			diff.Patch, diff.PatchBlob, readErr = readPatch(ctx, output, blobs)
		}
		return readErr
	})
	if err != nil && readErr == nil && ctx.Err() == nil {
		return diff, schema.Errorf(schema.CodeWorkspaceFailed, "cannot make the diff: %v", err)
	} else if err == nil {
		err = diff.SpillFiles(func(data []byte) (schema.Blob, error) { return blobs.Put(ctx, bytes.NewReader(data)) })
	}
	if errors.Is(err, store.ErrFull) {
		err = schema.Errorf(schema.CodeStorageFull, "the diff is too large for an answer, and %v", store.ErrFull)
	}
	return diff, err
}

// readChangedFiles reads pairs of a change and a path, up to an empty field.
func readChangedFiles(output *bufio.Reader) ([]string, error) {
	files := []string{}
	for size := 0; size <= maxDiffFiles; {
		change, err := output.ReadSlice(0)
		if errors.Is(err, io.EOF) || string(change) == "\x00" {
			return files, nil
		}
		path, err := output.ReadSlice(0)
		if err != nil {
			return nil, err
		}
		files, size = append(files, strings.TrimSuffix(string(path), "\x00")), size+len(path)
	}
	return nil, errDiffTooLarge
}

func readPatch(ctx context.Context, output *bufio.Reader, blobs store.Blobs) (string, *schema.Blob, error) {
	start, err := output.Peek(schema.MaxInlineSize + 1)
	// JSON would change bytes that are not UTF-8.
	if errors.Is(err, io.EOF) && utf8.Valid(start) {
		return string(start), nil, nil
	}
	text := string(start)
	blob, err := blobs.Put(ctx, &cappedPatch{Reader: output})
	return schema.Preview(text, blob.Size), &blob, err
}

type cappedPatch struct {
	io.Reader
	size int
}

func (c *cappedPatch) Read(p []byte) (int, error) {
	n, err := c.Reader.Read(p)
	if c.size += n; c.size > schema.MaxPatchSize {
		return 0, errDiffTooLarge
	}
	return n, err
}
