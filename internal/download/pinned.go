package download

import (
	_ "embed"
	"strconv"
	"strings"

	"nightmail/expertstore"
)

// The release that nightmail was built for.
const (
	Repository = "moonshotai/Kimi-K3"
	Revision   = "c5d1dd4c428bd1ce8b88c5044f3b6ccde9e3b721"
)

// pinnedTable has the name, size and SHA-256 of each file. The shards' hashes are second-hand, from a mirror's
// listing, so the Hub's own listing outranks them.
//
//go:embed files.tsv
var pinnedTable string

// Pinned returns the files of the release, as far as they are known without the network.
func Pinned() []expertstore.File {
	var files []expertstore.File
	_, rows, _ := strings.Cut(pinnedTable, "\n")
	for row := range strings.Lines(rows) {
		fields := strings.Fields(row)
		size, _ := strconv.ParseInt(fields[1], 10, 64) // a test adds them up
		files = append(files, expertstore.File{Name: fields[0], Size: size, SHA256: fields[2]})
	}
	return files
}
