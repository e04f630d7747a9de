# Whoever can open the socket may read. Only the agent, which can read the password, may write.
cd /var/lib/probewatch
umask 077
if [ ! -s redis-password ]; then
  head -c 32 /dev/urandom | sha256sum | cut -c 1-64 >redis-password.new
  mv redis-password.new redis-password
fi
exec redis-server - <<END
port 0
unixsocket /run/probewatch/redis.sock
unixsocketperm 660
save ""
maxmemory 32mb
client-output-buffer-limit pubsub 2mb 1mb 30
user default on nopass resetchannels ~probewatch:* &probewatch:* -@all +hget +hmget +hgetall +pttl +subscribe +unsubscribe +ping +hello
user agent on #`tr -d '\n' <redis-password | sha256sum | cut -c 1-64` ~probewatch:* &probewatch:* -@all +@hash +del +pexpireat +publish +evalsha +script|load +ping +hello
END
