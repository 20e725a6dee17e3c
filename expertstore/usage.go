package expertstore

// usage remembers how often each expert was used.
type usage struct{}

func (*usage) recall(*Block) uint32 { return 0 }
