# Usage: sh stop_once.sh PID_FILE COMMAND... Passes any number of TERMs and HUPs on as one TERM.
# When the controller dies, the terminal hangs up and each of its threads can cause a TERM. A HUP, or a second TERM,
# would end Ansible before it has stopped its workers.
echo $$ >"$1"
shift
trap 'trap "" TERM HUP; asked=1' TERM HUP
asked=
exec 3<&0
"$@" <&3 3<&- &
child=$!
[ "$asked" ] || wait $child
status=$?
[ "$asked" ] || exit $status
kill $child
wait $child
