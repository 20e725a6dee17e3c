package tokenizer

// merger does byte-pair merging in n log n time. Its slices are scratch space, kept from piece to piece.
type merger struct {
	ranks map[string]int32
	// parts is a linked list, indexed by the offset in the piece at which each part starts.
	parts []part
	queue minHeap
}

type part struct {
	previous, next int32
	// pairRank is the rank of this part joined with the next, or noRank.
	pairRank int32
}

const noRank = -1

// appendPiece keeps merging the adjacent pair that ranks lowest, the leftmost on ties.
func (m *merger) appendPiece(ids []int32, piece string) []int32 {
	if id, ok := m.ranks[piece]; ok {
		return append(ids, id)
	}
	end := int32(len(piece))
	m.parts = m.parts[:0]
	for i := range end {
		m.parts = append(m.parts, part{previous: i - 1, next: i + 1})
	}
	for i := range end {
		m.rankPair(piece, i)
	}
	for len(m.queue) > 0 {
		key := m.queue.pop()
		rank, start := int32(key>>32), int32(key)
		left := &m.parts[start]
		if left.pairRank != rank {
			continue // One of the two has merged since.
		}
		right := &m.parts[left.next]
		left.next, right.pairRank = right.next, noRank
		if left.next < end {
			m.parts[left.next].previous = start
		}
		m.rankPair(piece, start)
		if left.previous >= 0 {
			m.rankPair(piece, left.previous)
		}
	}
	for i := int32(0); i < end; i = m.parts[i].next {
		ids = append(ids, m.ranks[piece[i:m.parts[i].next]])
	}
	return ids
}

func (m *merger) rankPair(piece string, start int32) {
	left := &m.parts[start]
	left.pairRank = noRank
	if int(left.next) == len(piece) {
		return
	}
	if rank, ok := m.ranks[piece[start:m.parts[left.next].next]]; ok {
		left.pairRank = rank
		m.queue.push(uint64(rank)<<32 | uint64(start))
	}
}

// minHeap spares the allocation that container/heap makes for each element.
type minHeap []uint64

func (h *minHeap) push(key uint64) {
	keys := append(*h, key)
	for i := len(keys) - 1; i > 0 && keys[i] < keys[(i-1)/2]; i = (i - 1) / 2 {
		keys[i], keys[(i-1)/2] = keys[(i-1)/2], keys[i]
	}
	*h = keys
}

func (h *minHeap) pop() uint64 {
	keys, last := *h, len(*h)-1
	least := keys[0]
	keys[0] = keys[last]
	for i := 0; ; {
		child := 2*i + 1
		if child+1 < last && keys[child+1] < keys[child] {
			child++
		}
		if child >= last || keys[i] <= keys[child] {
			break
		}
		keys[i], keys[child] = keys[child], keys[i]
		i = child
	}
	*h = keys[:last]
	return least
}
