package layout

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"

	"nightmail/expertstore/internal/disk"
)

const manifestName = "manifest.json"

// Absent is the home of a drive that was not found.
const Absent = -1

// Layout is a manifest and the folders in which its drives were found.
type Layout struct {
	*Manifest
	dirs []string
	// Homes gives each drive's index in the folders, which is also its queue in the scheduler.
	Homes []int
	// Unsound explains, by drive, a manifest that is damaged or missing there.
	Unsound map[int]error
	// awaited are the queues of absent drives, which may be plugged in later.
	awaited map[int]int
	pattern *pattern
}

func newLayout(m *Manifest, dirs []string) *Layout {
	return &Layout{
		Manifest: m, dirs: dirs, Homes: slices.Repeat([]int{Absent}, len(m.Drives)),
		Unsound: map[int]error{}, awaited: map[int]int{}, pattern: newPattern(m),
	}
}

var folderPattern = regexp.MustCompile(`^layout-([0-9a-f]{12})-(\d\d?)$`)

func (l *Layout) folderName(drive int) string { return fmt.Sprintf("layout-%s-%d", l.ID, drive+1) }

// sighting is a drive's folder.
type sighting struct {
	id          string
	drive, home int
	path        string
	manifest    *Manifest
	err         error
}

func sight(dirs []string) (seen []sighting) {
	for home, dir := range dirs {
		entries, _ := os.ReadDir(dir) // its drives will be reported as absent
		for _, entry := range entries {
			match := folderPattern.FindStringSubmatch(entry.Name())
			if match == nil {
				continue
			}
			number, _ := strconv.Atoi(match[2])
			s := sighting{id: match[1], drive: number - 1, home: home, path: filepath.Join(dir, entry.Name())}
			data, err := os.ReadFile(filepath.Join(s.path, manifestName))
			if err == nil {
				s.manifest, err = decode(data)
			}
			if err == nil && s.manifest.ID != s.id {
				s.manifest, err = nil, errors.New("it belongs to another layout")
			}
			if err != nil {
				s.err = fmt.Errorf("%s cannot be used: %w", filepath.Join(s.path, manifestName), err)
			}
			seen = append(seen, s)
		}
	}
	return seen
}

// Find returns the layouts that have a drive in the folders, newest first. One sound manifest serves all drives.
func Find(dirs []string) ([]*Layout, error) {
	seen := sight(dirs)
	byID := map[string]*Layout{}
	var layouts []*Layout
	for _, s := range seen {
		if errors.Is(s.err, ErrNewer) {
			return nil, s.err
		}
		if s.manifest != nil && byID[s.id] == nil {
			byID[s.id] = newLayout(s.manifest, dirs)
			layouts = append(layouts, byID[s.id])
		}
	}
	for _, s := range seen {
		l := byID[s.id]
		if l == nil {
			// Without parts, the folder is what a crash left of a layout's making or removal.
			if parts, _ := fs.Glob(os.DirFS(s.path), "*"+partSuffix); len(parts) > 0 {
				return nil, fmt.Errorf("%w: give the layout's other folders too, or else remove %s", s.err, s.path)
			}
		} else if s.drive >= 0 && s.drive < len(l.Homes) && l.Homes[s.drive] == Absent {
			if l.Homes[s.drive] = s.home; s.err != nil {
				l.Unsound[s.drive] = s.err
			}
		}
	}
	layouts = slices.DeleteFunc(layouts, func(l *Layout) bool { return len(l.present()) == 0 })
	for _, l := range layouts {
		absent, spare := l.AbsentDrives(), l.SpareHomes()
		for i := range min(len(absent), len(spare)) {
			l.awaited[absent[i]] = spare[i]
		}
	}
	slices.SortFunc(layouts, func(a, b *Layout) int { return cmp.Or(b.Sequence-a.Sequence, cmp.Compare(a.ID, b.ID)) })
	return layouts, nil
}

// New returns a layout whose drives are the folders, in order. Nothing is written until Mend.
func New(m *Manifest, dirs []string) *Layout {
	l := newLayout(m, dirs)
	for drive := range l.Homes {
		l.Adopt(drive, drive)
	}
	return l
}

// Adopt makes a folder the home of a drive, for Mend to write its manifest. Absent takes that back.
func (l *Layout) Adopt(drive, home int) {
	if l.Homes[drive], l.Unsound[drive] = home, fs.ErrNotExist; home == Absent {
		delete(l.Unsound, drive)
	}
}

// Mend writes the manifests that are unsound. All folders come first, so that no drive seems absent after a crash.
func (l *Layout) Mend() error {
	data, err := l.encode()
	if err != nil {
		return err
	}
	for drive := range l.Unsound {
		if err := os.MkdirAll(l.Folder(drive), 0o755); err != nil {
			return err
		}
		if err := disk.SyncDir(l.dirs[l.Homes[drive]]); err != nil {
			return err
		}
	}
	for drive := range l.Unsound {
		if err := disk.WriteFile(filepath.Join(l.Folder(drive), manifestName), data, 0o644); err != nil {
			return err
		}
		delete(l.Unsound, drive)
	}
	return nil
}

// Remove deletes the layout from the folders in which it was found, its manifests last.
func (l *Layout) Remove() error {
	for _, file := range l.Shards {
		if err := l.Shard(file.Name).Remove(); err != nil {
			return err
		}
	}
	for _, drive := range l.present() {
		if err := os.RemoveAll(l.Folder(drive)); err != nil {
			return err
		}
	}
	return nil
}

// String names one of the layout's folders.
func (l *Layout) String() string { return l.Folder(l.present()[0]) }

// Folder returns where a drive that is not absent keeps its parts.
func (l *Layout) Folder(drive int) string {
	return filepath.Join(l.dirs[l.Homes[drive]], l.folderName(drive))
}

func (l *Layout) drivesWhere(absent bool) (drives []int) {
	for drive, home := range l.Homes {
		if (home == Absent) == absent {
			drives = append(drives, drive)
		}
	}
	return drives
}

func (l *Layout) present() []int { return l.drivesWhere(false) }

// AbsentDrives returns the drives that are in none of the folders.
func (l *Layout) AbsentDrives() []int { return l.drivesWhere(true) }

// SpareHomes returns the folders that hold none of the drives.
func (l *Layout) SpareHomes() (homes []int) {
	for home := range l.dirs {
		if !slices.Contains(l.Homes, home) {
			homes = append(homes, home)
		}
	}
	return homes
}

// CurePlugIn ends an AbsentError.
const CurePlugIn = "plug it in and give its folder"

// AbsentError names an absent drive.
func (l *Layout) AbsentError(drive int) error {
	return fmt.Errorf("drive %d of %d, first seen at %s, is missing: "+CurePlugIn,
		drive+1, len(l.Drives), l.Drives[drive].Name)
}

// queue returns the scheduler's number for a drive, or Absent.
func (l *Layout) queue(drive int) int {
	if queue, ok := l.awaited[drive]; ok && l.Homes[drive] == Absent {
		return queue
	}
	return l.Homes[drive]
}

// locate looks in every folder, since a drive may come back under another one's mount point.
func (l *Layout) locate(drive int, name string) (string, error) {
	homes := []int{max(l.queue(drive), 0)}
	for home := range l.dirs {
		homes = append(homes, home)
	}
	for _, home := range homes {
		folder := filepath.Join(l.dirs[home], l.folderName(drive))
		if _, err := os.Stat(folder); err == nil {
			return filepath.Join(folder, name), nil
		}
	}
	return "", &fs.PathError{Op: "open", Path: filepath.Join(l.dirs[homes[0]], l.folderName(drive), name), Err: errUnplugged}
}

var errUnplugged = fmt.Errorf("%w: plug the drive in", fs.ErrNotExist)

// SetFiles records the small files. If that is a change, Mend then rewrites every manifest.
func (l *Layout) SetFiles(files []File) {
	if !slices.Equal(l.Files, files) {
		l.Files = files
		for _, drive := range l.present() {
			l.Adopt(drive, l.Homes[drive])
		}
	}
}
