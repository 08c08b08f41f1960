"""The two measurements that say whether now is a good time to cut: the cache, and the room that is left."""
