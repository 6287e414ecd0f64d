package fleet

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"tokenmeter/internal/workload/dataset"
)

func TestAWorkerReadsTheMessagesThatTheCoordinatorDid(t *testing.T) {
	const file = `{"messages":[{"role":"user","name":"n","content":[{"type":"text","text":"a"},{"type":"image_url","image_url":{"url":"data:image/png;base64,QUJD"}}]},` +
		`{"role":"assistant","tool_calls":[{"id":"c","function":{"name":"f","arguments":"{}"}}]},{"role":"tool","tool_call_id":"c","content":"\"b\""}]}`
	set, err := dataset.Open(t.Context(), "-", dataset.Options{Stdin: strings.NewReader(file)})
	if err != nil {
		t.Fatal(err)
	}
	defer set.Close()
	shipped, err := os.Create(filepath.Join(t.TempDir(), "rows"))
	if err != nil {
		t.Fatal(err)
	}
	defer shipped.Close()
	if err := writeRows(io.NewOffsetWriter(shipped, 0), set); err != nil {
		t.Fatal(err)
	}
	rows, err := indexRows(shipped)
	if err != nil {
		t.Fatal(err)
	}
	want, wantErr := set.Row(0)
	got, err := rows.Row(0)
	if err = errors.Join(err, wantErr); err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("got %+v, %v\nwant %+v", got, err, want)
	}
	if m := got.Turns[0].Messages; len(m) != 3 || m[0].Parts[1].ImageURL == "" || m[1].Calls[0].Name != `"f"` || !strings.Contains(m[0].Raw, `"name":"n"`) {
		t.Errorf("the messages are %+v", m)
	}
}
