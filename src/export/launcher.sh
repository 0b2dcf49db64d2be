usage() {
  echo "usage: [SLOTS=N] sh $0 [mpirun options --] PROGRAM [ARGS...]" >&2
  exit 2
}
number() {
  case $1 in ('' | 0* | *[!0-9]*) usage ;; esac
}
# A list of NAME or NAME:SLOTS, with each node's name replaced by its address.
addresses_in() {
  printf '%s\n' "$1" | tr , '\n' | while IFS= read -r host; do
    printf '%s%s\n' "$(address_of "${host%%:*}")" "${host#"${host%%:*}"}"
  done | paste -s -d , -
}

# Put the wrapper in place of the first --, and see how many ranks the options ask of a node.
case ${1-} in ('') usage ;; (-*) ;; (*) set -- -- "$@" ;; esac
slots=1 own_hosts='' previous='' part=options
for argument do
  shift
  case $part in
    (options)
      case $previous in
        (-n | --n | -np | --np | -c)
          number "$argument"
          [ $((slots * node_count)) -ge "$argument" ] || slots=$(((argument + node_count - 1) / node_count)) ;;
        (-N | -npernode | --npernode | -ppn | -perhost) slots=$argument ;;
        (-H | -host | --host | -hosts) argument=$(addresses_in "$argument") ;;
      esac
      case $argument in
        (--) part=separator; set -- "$@" sh -c "$per_node" hopring; continue ;;
        (ppr:*:node*) slots=${argument#ppr:}; slots=${slots%%:*} ;;
        (-H | -f | -host | --host | -hosts | -*hostfile | -*machinefile) own_hosts=yes ;;
      esac ;;
    (*) part=program ;;
  esac
  set -- "$@" "$argument"
  previous=$argument
done
[ "$part" = program ] || usage
slots=${SLOTS:-$slots}
number "$slots"
