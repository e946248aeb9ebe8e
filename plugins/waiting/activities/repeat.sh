# Repeats a script until it succeeds. The pause between tries grows with the wait. Times are in seconds.
script=$1 shortest=$2 longest=$3 limit=$4

bash -n -O extglob -c -- "$script" || exit 3

# Each try gets a process group, so that nothing of it is left for the next. Bash would report each kill.
set -m
exec 2>/dev/null
trap 'kill -9 -- -$try -$timer; exit 143' TERM

for ((tries = 1; ; tries++)); do
    bash -c -- "$script" 2>&1 &
    try=$!
    (sleep "$limit" && kill -9 -- -$try) >/dev/null &
    timer=$!
    wait $try
    code=$?
    kill -9 -- -$try -$timer
    wait
    # A stop may reach the try before it reaches this loop, and must not pass for the try's own result.
    ((code == 143)) || printf '\036try ended with %d\036' $code
    ((code == 0)) && exit 0
    ((code == 127 && tries == 1)) && exit 3

    pause=$((SECONDS / 10))
    sleep $((pause < shortest ? shortest : pause > longest ? longest : pause)) &
    timer=$!
    wait $timer
done
