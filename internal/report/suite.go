package report

import (
	"maps"
	"strings"

	"tokenmeter/internal/compare"
	"tokenmeter/internal/meter"
	"tokenmeter/internal/runfolder"
	"tokenmeter/internal/view"
)

// RunSuite has a case for a search's result, and for each verdict and objective that the exit
// code rests on. Unless strict, a run that is not trustworthy fails nothing.
func RunSuite(result runfolder.Result, strict bool) view.Suite {
	suite := view.Suite{Name: "tokenmeter bench", Started: result.Started, Properties: result.Labels}
	if c := result.Capacity; c != nil {
		suite.Name = "tokenmeter capacity"
		found := view.Case{Name: "capacity is found", Result: view.IfStrict(c.Result == meter.Found, strict), Message: c.Message}
		if c.Result == meter.LightestFails {
			found.Result = view.Failed
		}
		suite.Cases = append(suite.Cases, found)
		if c.Sizing != nil {
			suite.Cases = append(suite.Cases, view.Case{Name: "fleet is sized", Result: view.IfStrict(c.Replicas != nil, strict), Message: c.Sizing.Message})
		}
	}
	if p := result.Prediction; p != nil {
		suite.Name, suite.Properties = "tokenmeter predict", map[string]string{"predicted_for": fleetWords(p.Replicas, p.Routing)}
		maps.Copy(suite.Properties, result.Labels)
	}
	if origins := view.Origins(result.Target.Simulated, result.Predicted); origins != nil {
		suite.Name += " (" + strings.Join(origins, ", ") + ")"
	}
	suite.Name = view.Joined(suite.Name, result.Name())

	judged := result
	judged.Stages = result.Judged()
	for i := range judged.Stages {
		s, group := &judged.Stages[i], stageName(judged, i)
		if c := result.Capacity; c != nil && c.Stage != nil {
			group = "at the capacity"
		} else if c != nil {
			group = "probe " + view.Grouped(i+1)
		}
		for _, c := range append([]view.Case{verdictCase(s, strict)}, objectiveCases(s)...) {
			c.Group = group
			suite.Cases = append(suite.Cases, c)
		}
	}
	return suite
}

func verdictCase(s *meter.Summary, strict bool) view.Case {
	c := view.Case{Name: "trustworthy", Result: view.IfStrict(s.Verdict.Trustworthy, strict), Message: trustVerdict(s).Text}
	if s.Predicted {
		c.Name = "within what was profiled"
	}
	for _, r := range findings(s.Verdict) {
		c.Details = append(c.Details, r.Sign+": "+r.Text)
	}
	return c
}

// objectiveCases end with one for them all, since each may be met while too few requests meet every one.
func objectiveCases(s *meter.Summary) (cases []view.Case) {
	a := s.Objectives
	if a == nil {
		return nil
	}
	judge := func(name string, share *float64, figure string) {
		c := view.Case{Name: name, Message: view.Joined(name+" is "+metBy(share), shareNeeded(a), figure)}
		if !a.Met && (share == nil || *share < a.ShareNeeded) {
			c.Result = view.IfStrict(false, s.Missed())
		}
		cases = append(cases, c)
	}
	for _, each := range a.Each {
		judge(each.Objective, each.ShareMet, objectiveFigure(s, each.Metric, each.Figure))
	}
	if len(a.Each) > 1 {
		judge("every objective at once", a.ShareMet, "")
	}
	return cases
}

// ComparisonSuite has a case for each run's verdict, and for each threshold in each stage.
func ComparisonSuite(c *compare.Comparison, strict bool) view.Suite {
	suite := view.Suite{Name: "tokenmeter compare", Properties: map[string]string{}}
	for i, r := range []*compare.Run{c.A, c.B} {
		side := "AB"[i : i+1]
		suite.Properties[side] = r.Name
		for key, value := range r.Manifest.Labels {
			suite.Properties[side+"."+key] = value
		}
		verdict := view.Case{Name: side + " is trustworthy", Result: view.IfStrict(r.Trustworthy(), strict)}
		if !r.Trustworthy() {
			verdict.Message, verdict.Details = side+" is not trustworthy.", c.Warnings
		}
		suite.Cases = append(suite.Cases, verdict)
	}
	for i, remark := range checkRemarks(c) {
		check := c.Checks[i]
		suite.Cases = append(suite.Cases, view.Case{Group: check.Stage, Name: check.Threshold.String(), Result: checkResult(check), Message: remark.Text})
	}
	suite.Cases = append(suite.Cases, agreementCases(c.Agreement)...)
	return suite
}

// RoundsSuite is for a server that took turns with a baseline. The comparison is nil if either measured nothing.
func RoundsSuite(result runfolder.Result, c *compare.Comparison, strict bool) (suite view.Suite) {
	if c != nil {
		suite = ComparisonSuite(c, strict)
	}
	suite.Name, suite.Started = view.Joined("tokenmeter bench", result.Name()), result.Started
	if len(result.Stages) > 0 && result.Stages[0].Objectives != nil {
		objectives := view.Case{Name: "B meets its objectives"}
		if !meter.MetOverRepeats(result.Stages) {
			objectives.Result, objectives.Message = view.Failed, "B missed its objectives, over all its rounds together."
		}
		suite.Cases = append(suite.Cases, objectives)
	}
	return suite
}

func checkResult(check compare.Check) view.Result {
	switch check.Outcome {
	case compare.Kept, compare.Uncertain:
		return view.Passed
	case compare.Missing:
		return view.Errored
	default:
		return view.Failed
	}
}
