# Starts the node's Redis. Whoever can open the socket may read. Only the agent, which can read the password, may write.
cd /var/lib/probewatch
umask 077
if [ ! -s redis-password ]; then
  od -An -N32 -tx1 /dev/urandom | tr -d ' \n' >redis-password.new
  mv redis-password.new redis-password
fi
# Going on with no password would let every reader write, so any failure here ends the container.
password=$(cat redis-password)
if [ "${#password}" -lt 32 ]; then
  echo "redis-password in agent.stateDir is too short. Delete it, and a new one is made." >&2
  exit 1
fi
hash=$(printf %s "$password" | sha256sum | cut -c 1-64)

# Each pod's Redis has a socket of its own, and redis.sock is a link to the one that serves. So a new Redis can start
# beside the old one, be filled by the agent through redis.sock.next, and take over with every answer in place.
cd /run/probewatch
own=redis.$POD_UID.sock
answers() { redis-cli -s "$1" ping >/dev/null 2>&1; }
take_over() {
  until answers "$own"; do sleep 0.1; done
  for socket in redis.*.sock; do answers "$socket" || rm -f "$socket"; done
  while [ "$(readlink redis.sock)" != "$own" ]; do
    ln -sf "$own" redis.sock.next
    # This returns at the moment when the serving Redis ends, or at once if there is none.
    redis-cli -s redis.sock subscribe probewatch:handover >/dev/null 2>&1 || true
    if answers redis.sock; then sleep 0.1; else mv -f redis.sock.next redis.sock; fi
  done
}
take_over &

# Client libraries send these as they connect, and some give up if one is refused.
greetings='+select +client|setname +client|getname +client|id +echo'
exec redis-server - <<END
port 0
databases 1
unixsocket /run/probewatch/$own
unixsocketperm 660
save ""
maxmemory 32mb
client-output-buffer-limit pubsub 2mb 1mb 30
user default on nopass resetchannels ~probewatch:* &probewatch:* -@all +hget +hmget +hgetall +pttl +subscribe +unsubscribe +ping +hello $greetings
user agent on #$hash ~probewatch:* &probewatch:* -@all +@hash +del +pexpireat +publish +evalsha +script|load +ping +hello $greetings
END
