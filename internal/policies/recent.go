package policies

// remembered is how many entries a recent is sure to keep.
const remembered = 1 << 16

// recent is a map that forgets its older half when it is full.
type recent[K comparable, V any] struct{ young, old map[K]V }

func (r *recent[K, V]) put(k K, v V) {
	if r.young == nil || len(r.young) == remembered {
		r.young, r.old = make(map[K]V), r.young
	}
	r.young[k] = v
}

func (r *recent[K, V]) get(k K) V {
	if v, ok := r.young[k]; ok {
		return v
	}
	return r.old[k]
}

func (r *recent[K, V]) delete(k K) {
	delete(r.young, k)
	delete(r.old, k)
}
