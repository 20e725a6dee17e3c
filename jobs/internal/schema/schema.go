// Package schema holds the database's migrations. A released one is never edited: add the next.
package schema

import _ "embed" // The migrations are SQL files.

//go:embed 1.sql
var version1 string

// Migrations gives the statements that lead to each version in turn.
func Migrations() []string { return []string{version1} }
