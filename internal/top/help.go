package top

// help returns the page that lists the keys and the marks.
func help() []line {
	const termWidth = 16
	list := func(pairs ...[2]string) (lines []line) {
		for _, pair := range pairs {
			lines = append(lines, join(strong.of(pair[0]).left(termWidth), plain.of(pair[1])))
		}
		return lines
	}
	page := section(nil, "Keys", "", list(
		[2]string{"↑ ↓  k j", "select a row, or scroll; also PgUp, PgDn, Home and End"},
		[2]string{"enter", "show all of a row's figures; there, ← → change the row"},
		[2]string{"← →  s", "sort by another column; r reverses the order"},
		[2]string{"space  p", "pause the screen; scraping goes on"},
		[2]string{"esc", "go back"},
		[2]string{"q  ctrl+c", "quit"},
	))
	page = section(page, "Marks", "", list(
		[2]string{notExposed, "the engine does not expose it"},
		[2]string{noObservation, "it is exposed, with no observation in the window"},
		[2]string{atLeast + "  " + roughly, "a lower bound; an estimate"},
		[2]string{"●  ○  !  ✗", "up; connecting or late; metrics off; cannot be read"},
	))
	return section(page, "Columns", "more appear in a wider terminal", list(
		[2]string{"RUN WAIT FRONT", "requests running, queued, and queued before the engine"},
		[2]string{"KV CACHE", "the share in use, as a mean over replicas"},
		[2]string{"IN/S OUT/S", "tokens a second; OUTPUT is the recent past of OUT/S"},
		[2]string{"TTFT ITL", "mean time to the first token, and between tokens"},
		[2]string{"QUEUE E2E", "mean time in the queue, and from end to end"},
		[2]string{"HITS DRAFT", "the share of input found cached, and of drafts accepted"},
		[2]string{"REQ/S PREEMPT", "requests finished a second; preemptions in the window"},
		[2]string{"GPU POWER", "the mean use of the server's GPUs, and their power in all"},
	))
}
