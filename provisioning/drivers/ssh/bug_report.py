"""The script that runs nvidia-bug-report on a node, and prints the compressed report."""

# It adds .gz to the name itself. What it has written before its deadline is still worth having.
_SCRIPT = """
export PATH="$PATH:/usr/sbin:/sbin:/usr/bin:/bin"
command -v nvidia-bug-report.sh >/dev/null || {{ echo nvidia-bug-report.sh is not installed >&2; exit 127; }}
ROOT="sudo -n"
[ "$(id -u)" != 0 ] || ROOT=
folder=$(mktemp -d) && cd "$folder" || exit
trap 'cd / && rm -rf "$folder"' EXIT
trap 'exit 1' HUP PIPE TERM
$ROOT timeout -k 5 {seconds:g} nvidia-bug-report.sh {options}--output-file report.log </dev/null >said 2>&1
status=$?
tail -c 400 said >&2
[ ! -e report.log.gz ] || $ROOT cat report.log.gz || exit
exit $status
"""
GZIP = b"\x1f\x8b"


def script(seconds: float, *, safe_mode: bool) -> str:
    """The safe mode leaves out the queries that can hang a node."""
    return _SCRIPT.format(seconds=seconds, options="--safe-mode " if safe_mode else "")
