package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"golang.org/x/term"

	"tokenmeter/internal/enginemetrics"
	"tokenmeter/internal/top"
)

func (f *topFlags) printOnce(ctx context.Context, board *top.Board, out io.Writer) error {
	if board.Once(ctx); ctx.Err() != nil {
		return &exitError{exitInterrupted, errors.New("interrupted before the second scrape")}
	}
	rows := board.Rows()
	if err := f.print(out, rows); err != nil {
		return err
	}
	if !slices.ContainsFunc(rows, func(r *top.Row) bool { return r.State == enginemetrics.Up }) {
		return errors.New("no server's metrics could be read: each row gives the cause")
	}
	return nil
}

// printEach prints the rows of a Board that is being watched at each interval, until ctx ends.
func (f *topFlags) printEach(ctx context.Context, board *top.Board, out io.Writer) error {
	for rows := range board.Rounds(ctx) {
		if err := f.print(out, rows); err != nil {
			return err
		}
	}
	return nil
}

func (f *topFlags) print(out io.Writer, rows []*top.Row) error {
	if f.json {
		encoder := json.NewEncoder(out)
		if f.once {
			encoder.SetIndent("", "  ")
		}
		return encoder.Encode(rows)
	}
	now := time.Now()
	if !f.once {
		fmt.Fprintf(out, "\n%s\n", now.Format(time.DateTime))
	}
	return top.WriteTable(out, rows, now)
}

// keyboard returns stdin if it is a terminal, and otherwise nil.
func keyboard(stdin io.Reader) io.Reader {
	if file, ok := stdin.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		return stdin
	}
	return nil
}
