//go:build interop

package vllm

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"tokenmeter/test/interop/harness"
	"tokenmeter/test/interop/must"
	"tokenmeter/test/testbed"
)

func TestExplainNamesTheCallerWhoseLongPromptsDelayOthers(t *testing.T) {
	// A long prompt takes this server about 2 s.
	url := harness.StartVLLM(t, testbed.StandIn{Step: 20 * time.Millisecond, PrefillToken: 500 * time.Microsecond}, "--no-enable-prefix-caching")
	proxy := harness.StartProxy(t, url, "--caller-header", "X-Caller")
	model := gjson.Get(must.Have(testbed.ReadPage(t.Context(), url+"/v1/models"))(t), "data.0.id").Str
	ask := func(caller string, words int) {
		body := fmt.Sprintf(`{"model":%q,"stream":true,"max_tokens":10,"messages":[{"role":"user","content":%q}]}`, model, strings.Repeat(" the", words))
		if err := post(proxy.URL+"/v1/chat/completions", caller, body); err != nil {
			t.Error(err)
		}
	}
	ask("web", 20) // the first request is slow, whatever else is running

	var requests sync.WaitGroup
	const ticks, calmTicks, ticksPerLongPrompt = 96, 36, 20
	for tick := range ticks {
		requests.Go(func() { ask([]string{"web", "app"}[tick%2], 20) })
		if tick >= calmTicks && (tick-calmTicks)%ticksPerLongPrompt == 0 {
			requests.Go(func() { ask("batch", 4000) })
		}
		time.Sleep(250 * time.Millisecond)
	}
	requests.Wait()
	harness.FinalRows(t, proxy)

	text := harness.Tokenmeter(t, "usage", proxy.Ledger, "--explain").WantExit(t, 0).Stdout
	t.Log(text)
	harness.WantText(t, text, "Long prompts from batch delayed")
	episode := gjson.Get(harness.Tokenmeter(t, "usage", proxy.Ledger, "--explain", "--json").WantExit(t, 0).Stdout, "episodes.0")
	for caller, role := range map[string]string{"batch": "caused", "web": "suffered", "app": "suffered"} {
		harness.WantEqual(t, "the role of "+caller, episode.Get(`callers.#(key=="`+caller+`").role`).Str, role)
	}

	// The command, as it was printed, sends those requests again and brings the waits back.
	command := episode.Get("replay").Str
	harness.WantText(t, text, command)
	env := []string{"URL=" + url, "HF_HUB_OFFLINE=1", "PATH=" + filepath.Dir(harness.Binary()) + ":" + os.Getenv("PATH")}
	replay := harness.Run(t, env, "sh", "-c", command)
	t.Log(replay)
	stage := gjson.Get(harness.Tokenmeter(t, "report", replay.OnlyRunFolder(t), "--json").Stdout, "stages.0")
	if sent, had := stage.Get("requests.ok").Int(), episode.Get("requests").Int(); sent < had {
		t.Errorf("the replay has %d requests, and the episode %d", sent, had)
	}
	if got, had := stage.Get("ttft_ms.p99").Float(), episode.Get("ttft_ms.p99").Float(); got < had/2 {
		t.Errorf("TTFT p99 is %.0f ms in the replay, and was %.0f ms", got, had)
	}
}

func post(url, caller, body string) error {
	request, err := http.NewRequest(http.MethodPost, url, strings.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("X-Caller", caller)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s", response.Status, answer)
	}
	return err
}
