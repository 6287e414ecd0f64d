package top

// help returns the page that lists the keys and the marks.
func help() []line {
	const termWidth = 16
	list := func(pairs [][2]string) (lines []line) {
		for _, pair := range pairs {
			lines = append(lines, join(strong.of(pair[0]).left(termWidth), plain.of(pair[1])))
		}
		return lines
	}
	page := section(nil, "Keys", "", list([][2]string{
		{"↑ ↓  k j", "select a row, or scroll; also PgUp, PgDn, Home and End"},
		{"enter", "show all of a row's figures; there, ← → change the row"},
		{"← →  s", "sort by another column; r reverses the order"},
		{"space  p", "pause the screen; scraping goes on"},
		{"esc", "go back"},
		{"q  ctrl+c", "quit"},
	}))
	page = section(page, "Marks", "", list([][2]string{
		{notExposed, "the engine does not expose it"},
		{noObservation, "it is exposed, with no observation in the window"},
		{atLeast + "  " + roughly, "a lower bound; an estimate"},
		{"●  ○  !  ✗", "up; connecting or late; metrics off; cannot be read"},
	}))
	return section(page, "Columns", "more appear in a wider terminal", list([][2]string{
		{"RUN WAIT FRONT", "requests running, queued, and queued before the engine"},
		{"KV CACHE", "the share in use, as a mean over replicas"},
		{"IN/S OUT/S", "tokens a second; OUTPUT is the recent past of OUT/S"},
		{"TTFT ITL", "mean time to the first token, and between tokens"},
		{"QUEUE E2E", "mean time in the queue, and from end to end"},
		{"HITS DRAFT", "the share of input found cached, and of drafts accepted"},
		{"REQ/S PREEMPT", "requests finished a second; preemptions in the window"},
		{"GPU POWER", "the mean use of the server's GPUs, and their power in all"},
	}))
}
