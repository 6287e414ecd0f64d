package ledger

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"tokenmeter/internal/meter"
)

const firstVersion = "testdata/version1.db"

func TestVersion1AlwaysOpens(t *testing.T) {
	path := copyFile(t, firstVersion, newPath(t))
	total := usageOf(t, Query{}, path).Total
	if total.Requests != 3 || total.Failed != 1 || total.Input.Tokens != 1200 || total.Estimated != 1 || total.TTFT.Max != 40.25 {
		t.Errorf("the totals are %+v", total)
	}
	wantRows(t, 4, write(t, path, entry(epoch())))

	const schema = "SELECT group_concat(sql, ';' ORDER BY name) FROM sqlite_schema"
	if old, fresh := ask(t, path, schema), ask(t, write(t, newPath(t)), schema); old != fresh {
		t.Errorf("a migration was changed: an old file has\n%s\nand a new one\n%s", old, fresh)
	}
}

func TestVersion1IsReadUnchangedBesideItsMigratedCopy(t *testing.T) {
	old := copyFile(t, firstVersion, newPath(t))
	cached, passed := entry(epoch()), &meter.Entry{Time: epoch(), Protocol: "/v1/images", Outcome: meter.HTTP, Unmetered: true}
	cached.CacheWrite = counted(60)
	migrated := write(t, copyFile(t, old, newPath(t)), cached, passed)

	got := usageOf(t, Query{}, old, migrated, migrated)
	if total := got.Total; total.Requests != 4 || total.Failed != 1 || total.CacheWrite != (Sum{Tokens: 60, Requests: 1}) || got.Unmetered != 1 {
		t.Errorf("the usage is %+v", got)
	}
	if !bytes.Equal(must(os.ReadFile(old)), must(os.ReadFile(firstVersion))) {
		t.Error("reading changed the file")
	}
	columns := ask(t, old, "SELECT group_concat('quote(' || name || ')') FROM pragma_table_info('requests')")
	dump := "SELECT json_group_array(json_array(" + columns + ")) FROM requests WHERE rowid <= 3"
	if before, after := ask(t, old, dump), ask(t, migrated, dump); before != after {
		t.Errorf("the rows were\n%s\nand are\n%s", before, after)
	}
}

func TestMigrationsApplyOnceAndWhole(t *testing.T) {
	path := copyFile(t, firstVersion, newPath(t))
	db := outsider(t, path)
	steps := []string{migrations()[0], "ALTER TABLE requests ADD COLUMN n INTEGER DEFAULT 1", "UPDATE requests SET n = n + 1"}

	wantError(t, migrate(db, append(steps[:3:3], "nonsense")), "migrating to schema version 4")
	if got := ask(t, path, "PRAGMA user_version"); got != "1" {
		t.Errorf("a failed migration left version %s", got)
	}
	check(t, migrate(db, steps))
	check(t, migrate(db, steps))
	if got := ask(t, path, "SELECT user_version || ' ' || sum(n) FROM requests, pragma_user_version"); got != "3 6" {
		t.Errorf("the version and the sum are %s", got)
	}
}

func TestOtherFilesAreRefusedAndUntouched(t *testing.T) {
	text := func(content string) func(string) {
		return func(path string) { check(t, os.WriteFile(path, []byte(content), 0o600)) }
	}
	database := func(script string) func(string) {
		return func(path string) {
			db := outsider(t, path)
			must(db.Exec(script))
			check(t, db.Close())
		}
	}
	for name, c := range map[string]struct {
		make func(path string)
		want string
	}{
		"one byte":      {text("\n"), "not a tokenmeter ledger"},
		"text":          {text(string(bytes.Repeat([]byte("notes\n"), 1000))), "not a tokenmeter ledger"},
		"a database":    {database("CREATE TABLE requests (x)"), "not a tokenmeter ledger"},
		"one with WAL":  {database("PRAGMA journal_mode = wal; CREATE TABLE t (x); PRAGMA user_version = 1"), "not a tokenmeter ledger"},
		"another's id":  {database("PRAGMA application_id = 7"), "not a tokenmeter ledger"},
		"a newer one":   {func(path string) { database("PRAGMA user_version = 99")(write(t, path)) }, "version 99"},
		"a damaged one": {func(path string) { check(t, os.Truncate(copyFile(t, firstVersion, path), 5000)) }, "malformed"},
	} {
		t.Run(name, func(t *testing.T) {
			path := newPath(t)
			c.make(path)
			before := must(os.ReadFile(path))
			_, err := Open(path, Options{})
			wantError(t, err, c.want)
			_, err = OpenReader(path)
			wantError(t, err, c.want)
			if !bytes.Equal(before, must(os.ReadFile(path))) || len(must(os.ReadDir(filepath.Dir(path)))) != 1 {
				t.Error("the file or its folder was changed")
			}
		})
	}
}

func TestWrongPaths(t *testing.T) {
	dir := t.TempDir()
	_, err := Open(filepath.Join(dir, "missing", "ledger.db"), Options{})
	wantError(t, err, "does not exist: create it")
	_, err = Open(dir, Options{})
	wantError(t, err, "not a tokenmeter ledger")
	_, err = OpenReader(firstVersion, filepath.Join(dir, "missing.db"))
	wantError(t, err, "missing.db: there is no such file")
	if left := must(os.ReadDir(dir)); len(left) > 0 {
		t.Errorf("%v was created", left)
	}
}
