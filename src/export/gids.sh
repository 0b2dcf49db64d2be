# A GID index can move at a reboot, so it is looked up now. UCX takes one index for all devices, or else subnets.
indices="" index=
for wanted in ${HOPRING_GIDS-}; do
  port=/sys/class/infiniband/${wanted%=*} index=
  for entry in "$port"/gids/*; do
    read -r gid <"$entry" && [ "$gid" = "${wanted##*=}" ] && read -r kind <"$port/gid_attrs/types/${entry##*/}" &&
      [ "$kind" = "$HOPRING_GID_TYPE" ] && index=${entry##*/} && break
  done 2>/dev/null
  [ -n "$index" ] || { echo "hopring: ${wanted%%/*} on $(uname -n) lacks its fabric address. Run hopring validate." >&2; exit 1; }
  [ "$indices" = " $index" ] || indices="$indices $index"
done
[ "$indices" != " $index" ] || { export UCX_IB_GID_INDEX="$index"; unset UCX_IB_ROCE_SUBNETS; }
