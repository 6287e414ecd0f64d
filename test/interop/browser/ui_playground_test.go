//go:build interop

package browser

import (
	"testing"

	"tokenmeter/test/interop/harness"
)

func TestPlaygroundOnTheSimulatedEngine(t *testing.T) {
	other := harness.StartSim(t, "--model", "thinker", "--reasoning-tokens", "5", "--api-key", "a-secret-key")
	drive(t, "playground-tour.cjs", startUI(t), other, nil)
}

func TestPlaygroundWithHostileBrokenAndLongAnswers(t *testing.T) {
	input := map[string]any{"hostile": hostileMarkup, "words": longAnswerWords}
	drive(t, "playground-faults.cjs", startUI(t, startScriptedEngine(t, 0)), input, nil)
}

func TestAConversationWhoseEndpointIsGone(t *testing.T) {
	drive(t, "playground-orphan.cjs", startUI(t), harness.StartSim(t, "--model", "other"), nil)
}

func TestEscapeStopsAnswersUnlessItClosesSomething(t *testing.T) {
	drive(t, "escape.cjs", startUI(t, startScriptedEngine(t, 0)), nil, nil)
}

func TestTheRulesForNamingAWinner(t *testing.T) {
	drive(t, "side-by-side-winners.cjs", startUI(t), nil, nil)
}

func TestSideBySide(t *testing.T) {
	// The pace differs so widely that no load on the machine changes the winner.
	slow := harness.StartSim(t, "--model", "slow", "--itl", "250ms")
	quick := harness.StartSim(t, "--model", "quick", "--itl", "5ms")
	broken := harness.StartSim(t, "--model", "broken", "--fault", "cut")
	drive(t, "side-by-side.cjs", startUI(t, slow, quick, broken), nil, nil)
}
