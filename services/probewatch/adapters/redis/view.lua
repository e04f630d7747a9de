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

-- An answer that is as it was last time is not sent again. It comes as its fingerprint, and is read from its own key.
local by_fingerprint = {}
for field, value in pairs(#update.renewed > 0 and before or {}) do
  if string.sub(field, 1, 4) == 'pod:' then
    local stored = cjson.decode(value)
    stored.uid = string.sub(field, 5)
    by_fingerprint[stored.fingerprint or ''] = stored
  end
end
local renewed = {}
local missing = {}
for _, renewal in ipairs(update.renewed) do
  local fingerprint, confirmed_at, expires = unpack(renewal)
  local pod = by_fingerprint[fingerprint]
  local held = pod and redis.call('HMGET', pod.keys[1], 'answer', 'state', 'created')
  if held and held[1] then
    pod.answer = string.sub(held[1], 1, -#confirmed_at - 3) .. confirmed_at .. '"}'
    pod.state, pod.created, pod.expires = held[2], held[3], expires
    renewed[#renewed + 1] = pod
  else
    missing[#missing + 1] = fingerprint
  end
end
if #missing > 0 then
  return missing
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
  for _, pod in ipairs(renewed) do
    present['pod:' .. pod.uid] = true
  end
  for index = 1, #fields, 2 do
    if not present[fields[index]] and string.sub(fields[index], 1, 4) == 'pod:' then
      drop(string.sub(fields[index], 5))
    end
  end
end

-- The first key is the UID's. A name or an address belongs to the newest pod that has it.
local function put(uid, keys, state, answer, created, expires, is_renewal)
  for index, key in ipairs(keys) do
    local holder = index == 1 and {uid} or redis.call('HMGET', key, 'pod_uid', 'created')
    local is_own = holder[1] == uid
    if is_own or not holder[1] or tonumber(holder[2]) <= tonumber(created) then
      if is_own and is_renewal then
        redis.call('HSET', key, 'answer', answer)
      else
        redis.call('HSET', key, 'state', state, 'answer', answer, 'pod_uid', uid, 'created', created)
      end
      redis.call('PEXPIREAT', key, expires)
    end
  end
end

for _, pod in ipairs(renewed) do
  put(pod.uid, pod.keys, pod.state, pod.answer, pod.created, pod.expires, true)
end
for _, pod in ipairs(update.pods) do
  local uid, name, keys, state, answer, digest, created, expires, fingerprint = unpack(pod)
  put(uid, keys, state, answer, created, expires, false)
  local field = 'pod:' .. uid
  local stored = before[field] and cjson.decode(before[field])
  local has_changed = not stored or stored.digest ~= digest
  if has_changed or stored.fingerprint ~= fingerprint then
    local entry = {name = name, keys = keys, digest = digest, fingerprint = fingerprint}
    redis.call('HSET', node, field, cjson.encode(entry))
  end
  if has_changed then
    local kept = {}
    for _, key in ipairs(keys) do
      kept[key] = true
    end
    release(uid, stored and stored.keys or {}, kept)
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
