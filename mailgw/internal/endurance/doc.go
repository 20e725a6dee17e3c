// Package endurance holds only tests. They run the real binary on the toy model between two mail servers, and
// kill it, stop it and fill its disk.
package endurance
