package snapshot

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"nightmail/internal/llm"
)

// state is a sequence whose snapshot is ten bytes.
type state struct {
	llm.Sequence
	key string
}

func (s state) State() llm.StateID { return llm.StateID{Key: s.key, Positions: 5, Bytes: 10} }

func (state) Save(w io.Writer) error {
	_, err := w.Write(make([]byte, 10))
	return err
}

func TestBudgetEvictsTheLeastRecentlyUsedAndThreadsStayApart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		folder := Folder{Path: filepath.Join(t.TempDir(), "snapshots"), Budget: 35}
		save := func(owner Owner, key string) {
			time.Sleep(time.Second)
			if saved, err := folder.Save(t.Context(), owner, state{key: key}); !saved || err != nil {
				t.Fatal(saved, err)
			}
		}
		want := func(thread int64, keys ...string) {
			t.Helper()
			var got []string
			for _, offer := range folder.Offers(thread, nil) {
				got = append(got, offer.Key)
			}
			if !slices.Equal(got, keys) {
				t.Errorf("thread %d is offered %q, want %q", thread, got, keys)
			}
		}
		save(Owner{}, "shared")
		save(Owner{1, 1}, "early")
		save(Owner{1, 1}, "late")
		save(Owner{2, 2}, "other")
		want(1, "shared", "late")

		time.Sleep(time.Second)
		file, err := folder.Offers(3, nil)[0].Open()
		if err != nil {
			t.Fatal(err)
		}
		file.Close()
		save(Owner{3, 3}, "new")
		want(1, "shared")
		want(2, "other", "shared")

		if err := os.WriteFile(filepath.Join(folder.Path, "v1-3-3-9-torn.partial"), nil, 0o600); err != nil {
			t.Fatal(err)
		}
		want(3, "shared", "new")
		folder.Budget = 9
		saved, _ := folder.Save(t.Context(), Owner{4, 4}, state{key: "big"})
		err = folder.Tidy()
		if left, _ := os.ReadDir(folder.Path); saved || err != nil || len(left) != 0 {
			t.Errorf("saved %v, %v, left %v", saved, err, left)
		}
	})
}
