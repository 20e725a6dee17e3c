package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"nightmail/internal/postoffice/mailstore"
)

func TestUserCommands(t *testing.T) {
	dir := t.TempDir()
	file := filepath.Join(dir, "config.toml")
	if err := os.WriteFile(file, []byte("address = 'kimi@home.test'\ndata_dir = '.'\n[postoffice]"), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("NIGHTMAIL_CONFIG", file)
	step := func(stdin, args string, status int, want string) {
		t.Helper()
		if got := nightmail(t, stdin, strings.Fields("user "+args)...); got.status != status || !strings.Contains(got.out+got.err, want) {
			t.Errorf("user %s: got %+v, want %q", args, got, want)
		}
	}
	step("", "list", 0, "no users yet")
	step("first password\n", "add Alice", 0, "127.0.0.1, port 1143, STARTTLS")
	step("first password\n", "add alice@home.test", 1, "has an account already")
	step("first password\n", "add bob@elsewhere.test", 0, "until access.allow lists")
	step("first password\n", "add kimi", 1, "is the bot")
	step("first password\n", "add carol+tag", 1, "cannot be a user")
	step("short\n", "add carol", 1, "8 characters or more")
	step("", "add carol", 1, "pipe it to standard input")
	step("\ufeffsecond password\r\n", "password alice", 0, "Changed")
	step("second password\n", "password carol", 1, "no user carol@home.test")

	store, err := mailstore.Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	defer store.Close()
	alice, _ := store.User("alice@home.test")
	if !alice.HasPassword("second password") || alice.HasPassword("first password") {
		t.Error("the password was not changed")
	}
	inbox, _ := store.Folder(alice, mailstore.Inbox)
	if _, err := store.Put([]byte("Subject: x\r\n\r\n"), time.Now(), mailstore.Destination{Folder: inbox}); err != nil {
		t.Fatal(err)
	}
	step("", "list", 0, "alice@home.test     mails: 1  14B")
	step("", "remove alice", 1, "add --delete-mail")
	step("", "remove alice --delete-mail", 0, "Removed")
	step("", "remove alice", 1, "no user")
}
