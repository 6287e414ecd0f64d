//go:build interop

package kubernetes

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/tidwall/gjson"
	"go.yaml.in/yaml/v3"

	"tokenmeter/test/interop/harness"
	"tokenmeter/test/testbed/cluster"
)

const apiKey = "sk-only-in-the-secret"

// onPods adds the flags that send the load from pods of this namespace. A later flag wins.
func (n namespace) onPods(workers int, flags ...string) []string {
	return append([]string{"--kubernetes", strconv.Itoa(workers), "--kubeconfig", n.kubeconfig, "--image", cluster.Image}, flags...)
}

func records(t *testing.T, runFolder string) []gjson.Result {
	t.Helper()
	var all []gjson.Result
	for line := range strings.Lines(harness.ReadFile(t, runFolder, "records.jsonl")) {
		all = append(all, gjson.Parse(line))
	}
	return all
}

// requests lists what was asked and answered, in no order of time.
func requests(t *testing.T, runFolder string) []string {
	t.Helper()
	var all []string
	for _, record := range records(t, runFolder) {
		all = append(all, record.Get("[index,prompt,input_tokens.n,output_tokens.n]").Raw)
	}
	slices.Sort(all)
	return all
}

func sentByWorker(t *testing.T, runFolder string) map[int64]int {
	t.Helper()
	counts := map[int64]int{}
	for _, record := range records(t, runFolder) {
		counts[record.Get("worker").Int()]++
	}
	return counts
}

func TestThreePodsSendWhatOneProcessWould(t *testing.T) {
	t.Parallel()
	n := newNamespace(t)
	flags := []string{"-n", "60", "-c", "6", "--seed", "7", "--salt", "11", "--input-tokens", "20..90", "--output-tokens", "4..24", "--save-text"}
	alone, aloneFolder := harness.Bench(t, harness.StartSim(t), flags...)
	shared, sharedFolder := harness.Bench(t, harness.StartSim(t), n.onPods(3, flags...)...)

	shared.WantAllOK(t, 60)
	shared.WantNoFalseAlarm(t)
	if shared.InputTokens.Total != alone.InputTokens.Total || shared.OutputTokens.Total != alone.OutputTokens.Total {
		t.Errorf("pods: %+v in, %+v out; one process: %+v in, %+v out", shared.InputTokens, shared.OutputTokens, alone.InputTokens, alone.OutputTokens)
	}
	if diff := cmp.Diff(requests(t, aloneFolder), requests(t, sharedFolder)); diff != "" {
		t.Errorf("requests (-one process +pods):\n%s", diff)
	}
	if counts := sentByWorker(t, sharedFolder); len(counts) != 3 {
		t.Errorf("requests by worker: %v", counts)
	}
	n.wantCleanedUp()
}

func TestKeyTravelsOnlyInTheSecret(t *testing.T) {
	t.Parallel()
	n := newNamespace(t)
	run := n.startBench(2, harness.StartSim(t, "--api-key", apiKey), "--api-key", apiKey)
	places := map[string]string{"the Job": n.only("jobs").Raw, "the pods": fmt.Sprint(n.list("pods")), "the events": fmt.Sprint(n.list("events"))}
	var inSecret string
	for _, value := range n.only("secrets").Get("data").Map() {
		decoded, _ := base64.StdEncoding.DecodeString(value.Str)
		inSecret += string(decoded)
	}
	harness.WantText(t, inSecret, apiKey)

	run.signal(os.Interrupt)
	run.wantExit(130)
	if stage := run.stage(); stage.Requests.OK == 0 || len(stage.Requests.Failures) > 0 {
		t.Errorf("with the key: %+v", stage.Requests)
	}
	places["the output"] = run.Output()
	files, err := os.ReadDir(run.folder())
	if err != nil {
		t.Fatal(err)
	}
	for _, file := range files {
		places[file.Name()] = harness.ReadFile(t, run.folder(), file.Name())
	}
	for place, text := range places {
		if strings.Contains(text, apiKey) {
			t.Errorf("the key is in %s", place)
		}
	}
}

func TestDatasetReachesThePods(t *testing.T) {
	t.Parallel()
	n := newNamespace(t)
	var rows strings.Builder
	var want []string
	for i := range 12 {
		want = append(want, fmt.Sprintf("Question %d of the dataset?", i))
		// Large enough to take many frames of the tunnel.
		fmt.Fprintf(&rows, "{\"prompt\": %q, \"output_tokens\": 4}\n", want[i]+strings.Repeat(" and so on", 5000))
	}
	dataset := filepath.Join(t.TempDir(), "questions.jsonl")
	if err := os.WriteFile(dataset, []byte(rows.String()), 0o600); err != nil {
		t.Fatal(err)
	}
	stage, folder := harness.Bench(t, harness.StartSim(t), n.onPods(2, "--dataset", dataset, "-n", "12", "-c", "2", "--save-text")...)
	stage.WantAllOK(t, 12)
	sent := strings.Join(requests(t, folder), "\n")
	for _, question := range want {
		if count := strings.Count(sent, question); count != 1 {
			t.Errorf("%q was sent %d times", question, count)
		}
	}
}

func TestCapacityKeepsItsPodsBetweenProbes(t *testing.T) {
	t.Parallel()
	n := newNamespace(t)
	// A fifth stream has to wait for one of the four, which doubles its TTFT.
	url := harness.StartSim(t, "--max-batch", "4", "--ttft", "400ms")
	args := n.onPods(2, "--by", "concurrency", "-c", "4", "--max", "8", "--slo", "ttft<700ms", "--slo-share", "0.9", "--output-tokens", "2", "-d", "2s",
		"--warmup", "1s", "--max-probes", "4", "--json", harness.Lenient)
	result := gjson.Parse(harness.Tokenmeter(t, append([]string{"capacity", url}, args...)...).WantExit(t, 0).Stdout)
	if low, high := result.Get("capacity.low").Float(), result.Get("capacity.high").Float(); low < 4 || high <= low {
		t.Errorf("capacity: %s", result.Get("capacity"))
	}
	if probes, pods := result.Get("stages.#").Int(), n.podsCreated(); probes < 2 || pods != 2 {
		t.Errorf("%d probes ran on %d pods", probes, pods)
	}
	n.wantCleanedUp()
}

func TestDryRunPassesTheAPIServersValidation(t *testing.T) {
	t.Parallel()
	n := newNamespace(t)
	printed := harness.Tokenmeter(t, "bench", harness.StartSim(t), "--dry-run", "--kubernetes", "3", "--image", cluster.Image, "--api-key", apiKey,
		"--namespace", n.name, "--node-selector", "pool=load", "--toleration", "dedicated=load:NoSchedule", "--toleration", "spot",
		"--image-pull-secret", "registry", "--worker-cpu", "500m", "--worker-memory", "2Gi").WantExit(t, 0).Stdout
	if strings.Contains(printed, apiKey) {
		t.Errorf("the key is in:\n%s", printed)
	}
	var job, secret cluster.Object
	documents := yaml.NewDecoder(strings.NewReader(printed))
	for _, manifest := range []*cluster.Object{&job, &secret} {
		if err := documents.Decode(manifest); err != nil {
			t.Fatalf("%v in:\n%s", err, printed)
		}
	}
	const strictly = "?dryRun=All&fieldValidation=Strict"
	n.do(http.MethodPost, "jobs"+strictly, job)
	n.do(http.MethodPost, "secrets"+strictly, secret)

	// The profile is enforced on pods, not on Jobs.
	spec := job["spec"].(cluster.Object)["template"].(cluster.Object)["spec"].(cluster.Object)
	pod := cluster.Object{"metadata": cluster.Object{"name": "trial"}, "spec": spec}
	n.do(http.MethodPost, "pods"+strictly, pod)
	delete(spec, "securityContext")
	_, err := started.Do(t.Context(), http.MethodPost, "/api/v1/namespaces/"+n.name+"/pods"+strictly, pod)
	harness.WantText(t, fmt.Sprint(err), "violates PodSecurity")
}
