# Usage: SHADOW NUMBER [IGNORED...], in the workspace. Notes its files as SHADOW/tree-NUMBER, and prints
# their changes since the number before. The workspace's own repository is only read.
set -eu
shadow=$1 number=$2 before=$(($2 - 1))
shift 2
[ "$number" != 0 ] || [ ! -e "$shadow/tree-0" ] || exit 0
export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1
# It borrows no objects from the repository, which the agent may prune or remove.
in_shadow() { git --git-dir="$shadow" --work-tree=. -c core.excludesFile="$PWD/.git/info/exclude" "$@"; }

mkdir -p "$shadow/info"
printf '%s\n' "$@" >"$shadow/info/exclude"
# After a failure the tree is unknown. A later launch must not note changed files in its place.
trap '[ -e "$shadow/tree-$number" ] || : >"$shadow/tree-$number"' EXIT
rm -f "$shadow/index.lock" "$shadow/tree-$number" "$shadow/tree-$((before - 1))"
[ -e "$shadow/HEAD" ] || git init --quiet --bare --template= "$shadow"
# A file that the repository tracks counts even if it is ignored.
if [ -d .git ]; then
	git -c safe.directory='*' ls-files -z --cached --ignored --exclude-standard | in_shadow update-index -z --add --remove --stdin
fi
# Status 1 is for a nested repository with no commit, which is left out like any other.
in_shadow -c advice.addEmbeddedRepo=false add --all --ignore-errors || [ $? = 1 ]
tree=$(in_shadow write-tree)
echo "$tree" >"$shadow/tree-$number"
if [ "$number" = 0 ]; then
	:
elif old=$(cat "$shadow/tree-$before") && in_shadow ls-tree -r "$old" >/dev/null; then
	in_shadow diff-tree -p --binary --full-index --ignore-submodules "$old" "$tree"
else
	printf 'no baseline'
fi
