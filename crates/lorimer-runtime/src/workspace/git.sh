# Makes the working directory a repository whose one commit holds its files. Equal files give an equal hash.
set -e
command -v git >/dev/null && [ ! -e .git ] || exit 0
export GIT_CONFIG_NOSYSTEM=1 GIT_AUTHOR_DATE='2020-01-01T00:00:00Z' GIT_COMMITTER_DATE='2020-01-01T00:00:00Z'
git -c init.defaultBranch=main init --quiet --template=
printf '[user]\n\tname = Developer\n\temail = developer@localhost\n[gc]\n\tauto = 0\n[maintenance]\n\tauto = false\n' >>.git/config
mkdir .git/info .git/hooks
printf '%s\n' node_modules/ /.venv /venv >.git/info/exclude
# Files that the project tracks may match its .gitignore, so only the links to its packages are left out.
# They all go into one pack, uncompressed, which is the quickest way to write them.
git ls-files -z --others --exclude-from=.git/info/exclude |
  git -c core.bigFileThreshold=1 -c core.compression=0 -c core.fsync=none -c core.safecrlf=false update-index --add -z --stdin
git -c core.fsync=none commit --quiet --allow-empty --message 'Import the project'
