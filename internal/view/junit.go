package view

import (
	"encoding/xml"
	"io"
	"maps"
	"slices"
	"strings"
	"time"
)

// A Suite is what a command judged, for a CI system. JUnit makes its text printable.
type Suite struct {
	Name string
	// Started may be zero.
	Started    time.Time
	Properties map[string]string
	Cases      []Case
}

// A Case is one thing that was judged. CI systems follow it from job to job by its Group and
// Name, so neither should hold a measured figure.
type Case struct {
	Group, Name string
	Result      Result
	// Message is a sentence on how it came out, and Details are further lines.
	Message string
	Details []string
}

// A Result is how a Case came out.
type Result int

// The results.
const (
	Passed  Result = iota
	Skipped        // not judged, or waived by the user
	Failed
	Errored // it could not be done
)

// IfStrict is the Result of a case that --strict=false waives.
func IfStrict(holds, strict bool) Result {
	switch {
	case holds:
		return Passed
	case strict:
		return Failed
	}
	return Skipped
}

// Count returns how many cases have one of the results.
func (s Suite) Count(results ...Result) (n int) {
	for _, c := range s.Cases {
		if slices.Contains(results, c.Result) {
			n++
		}
	}
	return n
}

type junitCounts struct {
	Name     string `xml:"name,attr"`
	Tests    int    `xml:"tests,attr"`
	Failures int    `xml:"failures,attr"`
	Errors   int    `xml:"errors,attr"`
}

type junitReport struct {
	XMLName xml.Name `xml:"testsuites"`
	junitCounts
	Suite junitSuite `xml:"testsuite"`
}

type junitSuite struct {
	junitCounts
	Skipped    int             `xml:"skipped,attr"`
	Timestamp  string          `xml:"timestamp,attr,omitempty"`
	Properties []junitProperty `xml:"properties>property"`
	Cases      []junitCase     `xml:"testcase"`
}

type junitProperty struct {
	Name  string `xml:"name,attr"`
	Value string `xml:"value,attr"`
}

type junitCase struct {
	Class   string        `xml:"classname,attr"`
	Name    string        `xml:"name,attr"`
	Skipped *junitProblem `xml:"skipped"`
	Failure *junitProblem `xml:"failure"`
	Error   *junitProblem `xml:"error"`
	Output  string        `xml:"system-out,omitempty"`
}

type junitProblem struct {
	Message string `xml:"message,attr"`
	Text    string `xml:",chardata"`
}

// JUnit writes a suite as JUnit's XML.
func JUnit(w io.Writer, s Suite) error {
	counts := junitCounts{Joined(s.Name), len(s.Cases), s.Count(Failed), s.Count(Errored)}
	suite := junitSuite{junitCounts: counts, Skipped: s.Count(Skipped)}
	if !s.Started.IsZero() {
		suite.Timestamp = s.Started.UTC().Format("2006-01-02T15:04:05") // Ant's schema allows no zone
	}
	for _, name := range slices.Sorted(maps.Keys(s.Properties)) {
		suite.Properties = append(suite.Properties, junitProperty{Joined(name), Joined(s.Properties[name])})
	}
	for _, c := range s.Cases {
		suite.Cases = append(suite.Cases, newJUnitCase(s.Name, c))
	}
	text, err := xml.MarshalIndent(junitReport{junitCounts: counts, Suite: suite}, "", Indent)
	if err != nil {
		return err
	}
	_, err = io.WriteString(w, xml.Header+string(text)+"\n")
	return err
}

// newJUnitCase repeats the message in the element's text, since some readers show only that.
func newJUnitCase(suite string, c Case) junitCase {
	written := junitCase{Class: Joined(suite, c.Group), Name: Joined(c.Name)}
	problem := &junitProblem{Joined(c.Message), strings.Join(Printable(append([]string{c.Message}, c.Details...)...), "\n")}
	switch c.Result {
	case Passed:
		written.Output = problem.Text
	case Skipped:
		written.Skipped = problem
	case Failed:
		written.Failure = problem
	case Errored:
		written.Error = problem
	}
	return written
}
