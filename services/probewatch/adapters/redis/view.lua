-- Writes one node's answers, with their expiry, in one step. KEYS[1] is the node's key.
-- Most of the cost is in the calls to Redis, so the node's key is read once and its sequence is written once.
local update = cjson.decode(ARGV[1])
local node = KEYS[1]

local before = {}
local fields = redis.call('HGETALL', node)
for index = 1, #fields, 2 do
  before[fields[index]] = fields[index + 1]
end
if before.version and tonumber(before.version) >= tonumber(update.version) then
  return 'stale'
end
if not before.version and not update.whole then
  return 'empty'
end
local stream = before.version and before.stream or update.version
local sequence = before.version and tonumber(before.sequence) or 0

local function notify(kind, rest)
  if kind ~= 'heartbeat' then
    sequence = sequence + 1
  end
  redis.call('PUBLISH', update.channel, string.format(
    '{"type":"%s","stream":"%s","sequence":%d,"lease_seconds":%s', kind, stream, sequence, update.lease) .. rest)
end

local function release(uid, keys, kept)
  for _, key in ipairs(keys) do
    if not kept[key] and redis.call('HGET', key, 'pod_uid') == uid then
      redis.call('DEL', key)
    end
  end
end

local function drop(uid)
  local field = 'pod:' .. uid
  if before[field] then
    local pod = cjson.decode(before[field])
    before[field] = nil
    release(uid, pod.keys, {})
    redis.call('HDEL', node, field)
    notify('gone', ',"pod":' .. cjson.encode(pod.name) .. ',"pod_uid":' .. cjson.encode(uid) .. '}')
  end
end

for _, uid in ipairs(update.gone) do
  drop(uid)
end
if update.whole then
  local present = {}
  for _, pod in ipairs(update.pods) do
    present['pod:' .. pod[1]] = true
  end
  for index = 1, #fields, 2 do
    if not present[fields[index]] and string.sub(fields[index], 1, 4) == 'pod:' then
      drop(string.sub(fields[index], 5))
    end
  end
end

-- A name or an address belongs to the newest pod that has it.
local function may_take(key, uid, created)
  local holder = redis.call('HMGET', key, 'pod_uid', 'created')
  return not holder[1] or holder[1] == uid or tonumber(holder[2]) <= tonumber(created)
end

for _, pod in ipairs(update.pods) do
  local uid, name, keys, state, answer, digest, created, expires = unpack(pod)
  local kept = {}
  for index, key in ipairs(keys) do
    kept[key] = true
    if index == 1 or may_take(key, uid, created) then
      redis.call('HSET', key, 'state', state, 'answer', answer, 'pod_uid', uid, 'created', created)
      redis.call('PEXPIREAT', key, expires)
    end
  end
  local field = 'pod:' .. uid
  local stored = before[field] and cjson.decode(before[field])
  if not stored or stored.digest ~= digest then
    release(uid, stored and stored.keys or {}, kept)
    redis.call('HSET', node, field, cjson.encode({name = name, keys = keys, digest = digest}))
    notify('change', ',"pod":' .. cjson.encode(name) .. ',"pod_uid":' .. cjson.encode(uid) ..
      ',"answer":' .. answer .. '}')
  end
end

-- An ACL may confine this user to one cluster's keys, so a refusal here must not fail the write.
local function list_cluster()
  local listed = redis.pcall('HGETALL', update.clusters_key)
  local last = update.expires
  for index = 1, #listed, 2 do
    if tonumber(listed[index + 1]) >= tonumber(update.expires) and listed[index] == update.writer then
      return
    elseif tonumber(listed[index + 1]) > tonumber(last) then
      last = listed[index + 1]
    end
  end
  if not listed.err then
    redis.call('HSET', update.clusters_key, update.writer, update.expires)
    redis.call('PEXPIREAT', update.clusters_key, last)
  end
end

redis.call('HSET', node, 'version', update.version, 'stream', stream, 'sequence', sequence)
if update.whole then
  list_cluster()
  redis.call('HSET', node, 'valid_until', update.valid_until)
  redis.call('PEXPIREAT', node, update.expires)
  notify('heartbeat', ',"valid_until":' .. update.valid_until .. '}')
end
return 'written'
