package durable

// cacheBytes bounds each of the cache's two generations.
const cacheBytes = 512 << 10

// cache keeps recently used keys, present or absent, so that steady work reads nothing. When the
// young generation is full the old one is dropped.
type cache struct {
	young, old map[string]cell
	bytes      int
}

func (c *cache) get(key string) (cell, bool) {
	v, ok := c.young[key]
	if !ok {
		if v, ok = c.old[key]; ok {
			c.put(key, v)
		}
	}
	return v, ok
}

func (c *cache) put(key string, v cell) {
	size := cachedSize(key, v)
	if was, ok := c.young[key]; ok {
		c.bytes -= cachedSize(key, was)
		delete(c.young, key)
	}
	delete(c.old, key)
	if size > cacheBytes/8 {
		return
	}
	if c.young == nil || c.bytes+size > cacheBytes {
		c.young, c.old, c.bytes = map[string]cell{}, c.young, 0
	}
	c.young[key] = v
	c.bytes += size
}

// update keeps the cache right about a key without making room for it.
func (c *cache) update(key string, v cell) {
	if _, ok := c.get(key); ok {
		c.put(key, v)
	}
}

func cachedSize(key string, v cell) int {
	size := 64 + len(key) + len(v.raw)
	if v.task != nil {
		size += v.task.size()
	}
	return size
}
