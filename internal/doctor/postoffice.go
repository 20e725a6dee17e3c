package doctor

import (
	"crypto/tls"
	"errors"
	"io/fs"
	"os"

	"nightmail/internal/postoffice/mailstore"
)

// PostOffice checks that someone has an account, and that a given certificate loads.
func (r *Report) PostOffice(dataDir, certFile, keyFile string) {
	const check = "post office"
	if certFile != "" {
		_, err := tls.LoadX509KeyPair(certFile, keyFile)
		r.Require(check, err, "check postoffice.cert_file and key_file, or remove both for a generated certificate")
	}
	people, err := countPeople(dataDir)
	if !r.Require(check, err, "point data_dir at a folder that you can write to") {
		return
	}
	if people == 0 {
		r.Require(check, errors.New("nobody has an account, so nobody can ask"), "run 'nightmail user add NAME'")
		return
	}
	r.pass(check, "accounts: %d", people)
}

func countPeople(dataDir string) (int, error) {
	if _, err := os.Stat(dataDir); errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	}
	store, err := mailstore.Open(dataDir)
	if err != nil {
		return 0, err
	}
	people, err := store.People()
	return len(people), errors.Join(err, store.Close())
}
