package workspace

import (
	"archive/tar"
	"context"
	"errors"
	"io"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/klauspost/compress/zstd"
)

// shrinkAttempts is how often a file that shrinks under the reader is taken.
const shrinkAttempts = 4

var encoders = sync.Pool{New: func() any {
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(2<<20))
	if err != nil {
		panic(err) // the options are constant
	}
	return encoder
}}

// packer writes one layer.
type packer struct {
	*scan
	archive *tar.Writer
	cursor  cursor
}

// pack writes the step as a layer, and corrects it to what the layer really holds.
func pack(w io.Writer, top folder, found *scan, next *step) error {
	encoder := encoders.Get().(*zstd.Encoder)
	encoder.Reset(w)
	defer func() {
		encoder.Reset(nil)
		encoders.Put(encoder)
	}()
	p := packer{scan: found, archive: tar.NewWriter(encoder), cursor: cursor{top: top}}
	defer p.cursor.leave(0)

	if err := writeLabel(p.archive, kindOf(next.fromNothing())); err != nil {
		return err
	}
	for _, path := range slices.Sorted(maps.Keys(next.Entries)) {
		err := p.add(path, next.Entries[path])
		switch {
		case p.ctx.Err() != nil:
			return context.Cause(p.ctx)
		case vanished(err):
			delete(next.Entries, path)
			next.Deleted = append(next.Deleted, path)
		case err != nil:
			return pathError(path, err)
		default:
			next.Weight += next.Entries[path].Stamp.weight()
		}
	}
	if err := p.addDeletions(next); err != nil {
		return err
	}
	if err := p.archive.Close(); err != nil {
		return err
	}
	return encoder.Close()
}

// addDeletions leaves out the paths that go with their folder.
func (p *packer) addDeletions(next *step) error {
	slices.Sort(next.Deleted)
	for _, path := range next.Deleted {
		parent := parentPath(path)
		_, parentDeleted := slices.BinarySearch(next.Deleted, parent)
		if replaced := next.Entries[parent]; parentDeleted || replaced != nil && !replaced.Stamp.isFolder() {
			continue
		}
		if err := p.archive.WriteHeader(markerHeader(deletedPrefix+path, 0)); err != nil {
			return err
		}
	}
	return nil
}

func (p *packer) add(path string, e *entry) error {
	if e.Stamp.isFolder() {
		return p.archive.WriteHeader(entryHeader(tar.TypeDir, path+"/", e.Stamp))
	}
	dir, name, err := p.cursor.parentOf(path)
	if err != nil {
		return err
	}
	if e.Stamp.isLink() {
		return p.addLink(dir, name, path, e)
	}
	// An entry's size is written before its content, and a later entry replaces it.
	for range shrinkAttempts {
		if err := p.addFile(dir, name, path, e); !errors.Is(err, errShrunk) {
			return err
		}
	}
	return nil
}

func (p *packer) addLink(dir folder, name, path string, e *entry) error {
	e.Racy = e.Stamp.unsettledFor(time.Now()) > 0
	target, err := dir.readLink(name, p.buf)
	if err != nil {
		return err
	}
	e.Sum = addToSum(0, target)
	header := entryHeader(tar.TypeSymlink, path, e.Stamp)
	header.Linkname = string(target)
	return p.archive.WriteHeader(header)
}

var errShrunk = errors.New("the file shrank")

func (p *packer) addFile(dir folder, name, path string, e *entry) error {
	content, found, err := p.loans.openFile(dir, name)
	if err != nil {
		return err
	}
	defer content.close()
	if err := p.grow(found.Size - e.Stamp.Size); err != nil {
		return err
	}
	unsettled := found.unsettledFor(time.Now())
	*e = entry{Stamp: found.stamp, Racy: unsettled > 0}
	if e.Racy && found.Size > rereadLimit {
		if err := sleep(p.ctx, unsettled); err != nil {
			return err
		}
		e.Racy = false
	}

	header := entryHeader(tar.TypeReg, path, e.Stamp)
	header.Size = found.Size
	part, err := content.fill(p.buf[:min(header.Size, int64(len(p.buf)))])
	if err != nil {
		return err
	}
	if len(part) < len(p.buf) {
		header.Size = int64(len(part))
	}
	if err := p.archive.WriteHeader(header); err != nil {
		return err
	}
	var shrunk error
	for left := header.Size; ; {
		e.Sum = addToSum(e.Sum, part)
		if _, err := p.archive.Write(part); err != nil {
			return err
		}
		if left -= int64(len(part)); left == 0 {
			return shrunk
		}
		part = p.buf[:min(left, int64(len(p.buf)))]
		read, err := content.fill(part)
		if err != nil || p.ctx.Err() != nil {
			return errors.Join(err, p.ctx.Err())
		}
		if len(read) < len(part) {
			clear(part[len(read):])
			shrunk, e.Racy = errShrunk, true
		}
	}
}
