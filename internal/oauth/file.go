package oauth

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"golang.org/x/oauth2"
)

const (
	fileName    = "oauth.json"
	fileVersion = 1
)

// stored is the file. It names whose tokens it holds, so that they never go to another issuer or mailbox.
type stored struct {
	Version      int       `json:"version"`
	Username     string    `json:"username"`
	ClientID     string    `json:"client_id"`
	TokenURL     string    `json:"token_url"`
	RefreshToken string    `json:"refresh_token"`
	AccessToken  string    `json:"access_token"`
	Expiry       time.Time `json:"expiry"`
}

func (a *Account) path() string { return filepath.Join(a.Dir, fileName) }

// lock keeps two refreshes apart, since an issuer that rotates tokens takes a second use for theft.
func (a *Account) lock(ctx context.Context) (unlock func(), err error) {
	if err := os.MkdirAll(a.Dir, 0o700); err != nil {
		return nil, err
	}
	file := flock.New(a.path() + ".lock")
	if _, err := file.TryLockContext(ctx, 20*time.Millisecond); err != nil {
		return nil, err
	}
	a.mu.Lock()
	return func() {
		a.mu.Unlock()
		file.Close()
	}, nil
}

// read gives the zero value for a file that is missing or damaged, and an error for one that must not be replaced.
func (a *Account) read() (file stored, err error) {
	data, err := os.ReadFile(a.path())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return file, err
	}
	damaged := json.Unmarshal(data, &file) != nil
	if file.Version > fileVersion {
		return file, fmt.Errorf("%s was written by a newer nightmail: upgrade, or delete it and run 'nightmail login'", a.path())
	}
	if damaged {
		file = stored{}
	}
	return file, nil
}

func (a *Account) load() (*oauth2.Token, error) {
	file, err := a.read()
	if err != nil {
		return nil, err
	}
	if file.RefreshToken == "" || !strings.EqualFold(file.Username, a.Username) || file.ClientID != a.ClientID || file.TokenURL != a.TokenURL {
		return nil, fmt.Errorf("%s is not logged in: run 'nightmail login'", a.Username)
	}
	return &oauth2.Token{AccessToken: file.AccessToken, RefreshToken: file.RefreshToken, Expiry: file.Expiry}, nil
}

// CheckLoggedIn reports, without asking the issuer, that there has been no login.
func (a *Account) CheckLoggedIn() error {
	_, err := a.load()
	return err
}

func (a *Account) save(token *oauth2.Token) error {
	data, err := json.Marshal(stored{fileVersion, a.Username, a.ClientID, a.TokenURL, token.RefreshToken, token.AccessToken, token.Expiry})
	if err == nil {
		err = replaceFile(a.path(), data)
	}
	if err != nil {
		return fmt.Errorf("cannot keep the login's tokens: %w", err)
	}
	return nil
}

// replaceFile leaves the old content or the new after a crash, readable by the user alone.
func replaceFile(path string, data []byte) error {
	file, err := os.OpenFile(path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := os.Rename(file.Name(), path); err != nil {
		return err
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
