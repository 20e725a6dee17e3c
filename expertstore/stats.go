package expertstore

import "time"

// Stats describes a store since it was opened.
type Stats struct {
	BytesRead int64
	// CacheHits and CacheMisses count requests for an Expert that was, and was not, in memory already.
	CacheHits, CacheMisses int64
	Drives                 []DriveStats
	// Download is zero unless the store opened with weights still to come from its Remote.
	Download DownloadStats
}

// DownloadStats describes the weights that come from a Remote.
type DownloadStats struct {
	MissingBytes, BytesFetched int64
	// BytesPerSecond is the mean rate while fetching.
	BytesPerSecond float64
	// BytesPerToken forecasts what a token has to fetch, if its experts are drawn evenly.
	BytesPerToken int64
}

// DriveStats describes one of a store's folders.
type DriveStats struct {
	Dir       string
	BytesRead int64
	// BytesPerSecond is the recent rate while the drive was busy.
	BytesPerSecond float64
	// Busy is the time for which the drive has had reads in progress.
	Busy time.Duration
	// Errors counts reads that failed or were damaged, whether or not another copy stood in.
	Errors    int64
	LastError string
}

// Stats returns the current figures.
func (s *Store) Stats() Stats {
	stats := Stats{CacheHits: s.hits.Load(), CacheMisses: s.misses.Load()}
	for d, drive := range s.drives.Stats() {
		stats.BytesRead += drive.BytesRead
		stats.Drives = append(stats.Drives, DriveStats{
			Dir: s.site.dirs[d], BytesRead: drive.BytesRead, BytesPerSecond: drive.BytesPerSecond, Busy: drive.Busy,
			Errors: drive.Errors, LastError: drive.LastError,
		})
	}
	if s.fetcher != nil {
		stats.Download = s.fetcher.stats()
	}
	return stats
}

func (s *Store) countUse(b *Block, hit bool) {
	if s.fetcher != nil {
		countOnDisk(b)
	}
	if hit {
		s.hits.Add(1)
	} else {
		s.misses.Add(1)
	}
}
