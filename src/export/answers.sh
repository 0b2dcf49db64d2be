# Says so if the address $2 does not answer $1, since a job on a dead cable hangs without a word.
answers() {
  ! command -v ping >/dev/null || ping -q -c 1 -W 3 ${1:+-I "$1"} "$2" >/dev/null 2>&1 ||
    echo "hopring: $2 does not answer $(uname -n), so this job may hang. If a cable is dead, run hopring heal and export again." >&2
}
