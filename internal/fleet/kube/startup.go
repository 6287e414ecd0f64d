package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"
)

// How long an obstacle may last before we give up. Most get the whole start timeout, since
// a cluster may be adding nodes.
const (
	hopeless = time.Nanosecond
	// oneRetry outlasts the first back-off of a kubelet or of the Job controller.
	oneRetry = 20 * time.Second
)

// An obstacle is why a pod does not run yet.
type obstacle struct {
	// kind stays the same while the wording of one cause changes.
	kind         string
	what, advice string
	patience     time.Duration // 0 for the whole start timeout
}

// startup follows a Job's pods until all run. It polls, because a watch would need another
// permission, and a way to resume.
type startup struct {
	job   *Job
	names []string // by index; empty until the pod is seen
	// since holds when each kind of obstacle appeared, for those still there.
	since map[string]time.Time
	// pullError is kept because the back-off that follows may not repeat it.
	pullError string
}

func (j *Job) awaitPods(ctx context.Context, progress func(string)) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, j.spec.StartTimeout)
	defer cancel()
	s := startup{job: j, names: make([]string, j.spec.Workers)}
	// A long list costs the API server more, so it is asked for less often.
	interval := pollInterval + time.Duration(j.spec.Workers)*5*time.Millisecond
	running, worst, told := 0, obstacle{what: "the API server has not listed the pods", advice: "try a longer --start-timeout"}, ""
	for {
		count, obstacles, err := s.look(ctx)
		switch {
		case isFinal(err):
			return nil, err
		case err != nil:
			if ctx.Err() == nil {
				worst = obstacle{what: err.Error(), advice: "try again"}
			}
		case len(obstacles) == 0:
			return s.names, nil
		default:
			var overdue bool
			running = count
			if worst, overdue = s.weigh(obstacles, time.Now()); overdue {
				return nil, errors.New(worst.what + "; " + worst.advice)
			}
		}
		line := fmt.Sprintf("%d of %d pods run", running, j.spec.Workers)
		if worst.kind != "" {
			line += "; " + worst.what
		}
		if line != told {
			told = line
			progress(line)
		}
		if !pause(ctx, interval) {
			return nil, fmt.Errorf("after %s, %d of %d pods run: %s; %s", j.spec.StartTimeout, running, j.spec.Workers, worst.what, worst.advice)
		}
	}
}

// weigh picks the obstacle to report, and says whether it has lasted too long.
func (s *startup) weigh(obstacles []obstacle, now time.Time) (worst obstacle, overdue bool) {
	since := map[string]time.Time{}
	worst = obstacles[0]
	for _, o := range obstacles {
		since[o.kind] = cmp.Or(s.since[o.kind], now)
		if o.patience == hopeless || o.patience > 0 && now.Sub(since[o.kind]) >= o.patience {
			return o, true
		}
		if worst.kind == "" && o.kind != "" || worst.patience == 0 && o.patience > 0 {
			worst = o
		}
	}
	s.since = since
	return worst, false
}

func (s *startup) look(ctx context.Context) (running int, obstacles []obstacle, err error) {
	pods, err := s.job.api.listPods(ctx, url.Values{"labelSelector": {runLabel + "=" + s.job.name}}, len(s.names))
	if err != nil {
		return 0, nil, err
	}
	byIndex := s.index(pods)
	uncreated := false
	for index, name := range s.names {
		p, listed := byIndex[index]
		fate := p.fate(s.job.api.secrets)
		switch {
		case name == "":
			uncreated = true
		case !listed:
			obstacles = append(obstacles, ended(name, "was deleted"))
		case fate != "":
			obstacles = append(obstacles, ended(name, fate))
		case p.worker().Running == nil:
			obstacles = append(obstacles, s.whyWaiting(p))
		default:
			running++
		}
	}
	if uncreated {
		why, err := s.whyUncreated(ctx)
		return running, append(obstacles, why), err
	}
	return running, obstacles, nil
}

// index learns the names of new pods, and keeps to the first that it saw for each index.
func (s *startup) index(pods []pod) map[int]pod {
	byIndex := map[int]pod{}
	for _, p := range pods {
		index, err := strconv.Atoi(p.Metadata.Annotations.Index)
		// The name goes into URLs and onto the screen.
		if err != nil || index < 0 || index >= len(s.names) || len(validation.IsDNS1123Subdomain(p.Metadata.Name)) > 0 {
			continue
		}
		s.names[index] = cmp.Or(s.names[index], p.Metadata.Name)
		if s.names[index] == p.Metadata.Name {
			byIndex[index] = p
		}
	}
	return byIndex
}

func ended(name, fate string) obstacle {
	advice := "run it again"
	if strings.HasPrefix(fate, "exited") {
		advice = "check that --image is this version of tokenmeter, built for the nodes' architecture"
	}
	return obstacle{"ended", fmt.Sprintf("before the run, the pod %s %s", name, fate), advice, hopeless}
}

func (s *startup) whyWaiting(p pod) obstacle {
	quote, name := s.job.api.secrets.Quote, p.Metadata.Name
	if scheduled := p.condition("PodScheduled"); scheduled.Status == "False" {
		return obstacle{"schedule", fmt.Sprintf("the pod %s cannot be scheduled: %s", name, quote(strings.TrimSuffix(scheduled.Message, "."))),
			"check --worker-cpu, --worker-memory, --node-selector and --toleration, or give the cluster time to grow with --start-timeout", 0}
	}
	waiting := p.worker().Waiting
	words := quote(strings.TrimSuffix(waiting.Reason+": "+waiting.Message, ": "))
	pull := func(words string, patience time.Duration) obstacle {
		return obstacle{"pull", fmt.Sprintf("the image %s cannot be pulled: %s", s.job.spec.Image, words),
			"check --image, and for a private registry --image-pull-secret", patience}
	}
	switch waiting.Reason {
	case "InvalidImageName", "ErrImageNeverPull":
		return pull(words, hopeless)
	case "ErrImagePull", "RegistryUnavailable":
		s.pullError = words
		return pull(words, oneRetry)
	case "ImagePullBackOff":
		return pull(cmp.Or(s.pullError, words), oneRetry)
	case "CreateContainerConfigError", "CreateContainerError", "RunContainerError":
		return obstacle{"container", fmt.Sprintf("the container of the pod %s cannot start: %s", name, words),
			"check that --image is an image of tokenmeter", oneRetry}
	}
	what := fmt.Sprintf("the pod %s is still starting", name)
	if p.Spec.NodeName == "" {
		what = fmt.Sprintf("no scheduler has placed the pod %s", name)
	}
	if words != "" {
		what += " (" + words + ")"
	}
	return obstacle{what: what, advice: s.seeEvents()}
}

// whyUncreated reads the Job's events, the only place where a refused pod leaves a trace.
func (s *startup) whyUncreated(ctx context.Context) (obstacle, error) {
	target := s.job.api.core("events")
	target.RawQuery = url.Values{"fieldSelector": {"reason=FailedCreate,involvedObject.uid=" + s.job.uid}, "limit": {"20"}}.Encode()
	var events struct{ Items []struct{ Message string } }
	if err := s.job.api.call(ctx, http.MethodGet, target, nil, &events); err != nil {
		return obstacle{}, fmt.Errorf("list the Job's events: %w", err)
	}
	if len(events.Items) == 0 {
		return obstacle{what: "the Job controller has not created every pod, as when a queue holds the Job", advice: s.seeEvents()}, nil
	}
	words := s.job.api.secrets.Quote(events.Items[len(events.Items)-1].Message)
	return obstacle{"create", "the cluster refuses to create the pods: " + words,
		"ask for fewer or smaller workers (--worker-cpu, --worker-memory), or choose another --namespace; --dry-run prints the pod", oneRetry}, nil
}

// seeEvents points to what outlasts the Job, which is deleted before anyone reads this.
func (s *startup) seeEvents() string {
	return fmt.Sprintf("see `%s`, or try a longer --start-timeout", s.job.kubectl("get events"))
}
