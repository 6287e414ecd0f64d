package view

import (
	"math"
	"strings"
	"testing"
)

func TestHTMLEscapesEveryPart(t *testing.T) {
	const foreign = `%s"'></script><img>`
	remarks := []Remark{{foreign, foreign, foreign}}
	section := Section{
		ID: foreign, Tab: foreign, Title: foreign, Headline: foreign, Summary: foreign, Caption: foreign, Command: foreign,
		Verdicts: remarks, Findings: remarks, Legends: remarks, Notes: []string{foreign},
		Cards: []Card{{foreign, foreign, foreign, foreign, foreign, foreign}},
		Facts: [][]Fact{{{foreign, []string{foreign}, foreign}}},
		Tables: []Table{{
			Kind: foreign, Columns: []string{foreign, foreign}, Footer: remarks,
			Rows: []Row{{Cells: []string{foreign, foreign}, Note: foreign, Link: foreign, Marks: remarks}},
		}},
		Drawings: []Drawing{{foreign, foreign, foreign, foreign}},
	}
	section.Parts = []Section{section}
	var out strings.Builder
	if err := HTML(&out, Document{Title: foreign, Subtitle: foreign, Date: foreign, Lead: section, Sections: []Section{section}}); err != nil {
		t.Fatal(err)
	}
	page := strings.NewReplacer(script, "", styles, "").Replace(out.String())
	for _, unwanted := range []string{"<img", `%s"`, "'>", "%!"} {
		if strings.Contains(page, unwanted) {
			t.Errorf("the page holds %q:\n%s", unwanted, page)
		}
	}
	if !strings.Contains(page, "<h1>%s&#34;&#39;&gt;&lt;/script&gt;&lt;img&gt;</h1>") {
		t.Errorf("the title is lost:\n%s", page)
	}
}

func TestHTMLWritesNothingIfADrawingFails(t *testing.T) {
	var out strings.Builder
	err := HTML(&out, Document{Lead: Section{Drawings: []Drawing{{Props: math.NaN()}}}})
	if err == nil || out.Len() > 0 {
		t.Errorf("got the error %v, and %d bytes", err, out.Len())
	}
}
