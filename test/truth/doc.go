// Package truth holds tokenmeter's answers against the truth. It draws seeded servers and command
// lines, runs them under a fake clock, and takes the truth of each from the server's own log of a
// run twenty times as long. It has only tests; docs/testing.md says how to run all the cases.
package truth
