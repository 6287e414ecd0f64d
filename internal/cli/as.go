package cli

import (
	"crypto/rand"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"tokenmeter/internal/client"
	"tokenmeter/internal/peer/translate"
)

func newAsCommand() *cobra.Command {
	var printOnly bool
	cmd := &cobra.Command{
		Use:   "as TOOL ARGS...",
		Short: "Run a command line of genai-perf, aiperf or vllm-bench",
		Long: `Run another tool's command line: print the bench command that it amounts to, run that, and write the
result file where the tool would. TOOL is genai-perf, aiperf, or vllm-bench for vllm bench serve.
The tool's defaults apply. A flag that cannot be honoured is an error.`,
		Example: `  tokenmeter as aiperf profile -m llama --url localhost:8000 --streaming --isl 1000 --osl 200 --concurrency 8
  tokenmeter as vllm-bench --model llama --num-prompts 200 --request-rate 10 --save-result
  tokenmeter as --print genai-perf -m ensemble --backend tensorrtllm --concurrency 4`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) == 0 {
				return fmt.Errorf("as takes a tool (%s) and its arguments", strings.Join(translate.Tools(), ", "))
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 1 && slices.Contains([]string{"-h", "--help"}, args[len(args)-1]) {
				return cmd.Help()
			}
			command, err := translate.Translate(args[0], args[1:])
			if err != nil {
				return usageError(err)
			}
			return runAs(cmd, command, printOnly)
		},
	}
	cmd.Flags().SetInterspersed(false) // whatever follows the tool's name is the tool's
	cmd.Flags().BoolVar(&printOnly, "print", false, "print the bench command, and run nothing; it goes before TOOL")
	return cmd
}

func runAs(cmd *cobra.Command, command translate.Command, printOnly bool) error {
	console, flags := newConsole(cmd), new(benchFlags)
	bench := flags.command()
	bench.SetContext(cmd.Context())
	cmd.Root().AddCommand(bench) // for its streams, and its name in the command that repeats the run
	if err := bench.ParseFlags(command.Flags); err != nil {
		return usageError(fmt.Errorf("bench refuses the translation: %w", err))
	}
	line, err := flags.maskedLine(bench, command.URL)
	if err != nil {
		return usageError(err)
	}
	if printOnly {
		_, err = fmt.Fprintln(console.out, line)
	} else {
		console.note("%s", line)
	}
	for _, note := range command.Notes {
		console.note("  %s", note)
	}
	if printOnly {
		return err
	}
	if command.File == nil {
		return asTheTool(bench.RunE(bench, []string{command.URL}))
	}

	if err := checkResultFolder(command.File.Dir); err != nil {
		return usageError(err)
	}
	// The file is made from the run folder, so its name must be known here, and free.
	flags.result.out = filepath.Join(runsFolder, time.Now().Format("20060102-150405-")+strings.ToLower(rand.Text()[:6]))
	benchErr := asTheTool(bench.RunE(bench, []string{command.URL}))
	return afterBench(benchErr, saveResult(console, flags.result.out, command.File))
}

// asTheTool drops the exit codes that judge a run, which the other tools do not have.
func asTheTool(err error) error {
	if code := exitCode(err); code == exitObjective || code == exitUntrustworthy {
		return nil
	}
	return err
}

// maskedLine returns the parsed flags as a command for a shell, with its secrets masked.
func (f *benchFlags) maskedLine(cmd *cobra.Command, url string) (string, error) {
	endpoint, err := client.ParseEndpoint(url, protocols())
	if err != nil {
		return "", err
	}
	extra, err := f.request.resolve()
	if err != nil {
		return "", err
	}
	access, _, err := f.server.access(endpoint, nil)
	if err != nil {
		return "", err
	}
	access.Secrets = append(access.Secrets, extraSecrets(extra)...)
	server := client.NewServer(endpoint, access) // it knows every secret, and connects to nothing yet
	defer server.Close()
	in := invocation{cmd: cmd, url: url}
	return in.recipe(nil, server.Secrets).commandLine(), nil
}
