-- Lets replicas of `view` share the work. KEYS has each node's key and then its claim's. ARGV has when a claim expires,
-- and then each snapshot's version. The result says for each snapshot who is to write it.
local results = {}
for index = 1, #KEYS / 2 do
  local node, claim, version = KEYS[2 * index - 1], KEYS[2 * index], tonumber(ARGV[index + 1])
  if (tonumber(redis.call('HGET', node, 'version')) or -1) >= version then
    results[index] = 'nobody'
  elseif (tonumber(redis.call('HGET', claim, 'version')) or -1) >= version then
    results[index] = 'another'
  else
    redis.call('HSET', claim, 'version', ARGV[index + 1])
    redis.call('PEXPIREAT', claim, ARGV[1])
    results[index] = 'you'
  end
end
return results
