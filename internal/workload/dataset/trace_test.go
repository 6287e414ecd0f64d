package dataset

import (
	"testing"
	"time"
)

// timed spells a trace with a row for each timestamp, whose lengths count up from 1.
func timed(header string, stamps ...string) string {
	text := header + ";input_length\n"
	for i, stamp := range stamps {
		text += stamp + ";" + string(rune('1'+i)) + "\n"
	}
	return text
}

func TestTraces(t *testing.T) {
	checkReads(t, []readCase{
		{name: "Mooncake", content: fixture(t, "mooncake.jsonl"), want: mooncakeRows(), format: "mooncake", note: "read as milliseconds"},
		{name: "Mooncake in Parquet", content: fixture(t, "mooncake.parquet"), want: mooncakeRows(), format: "mooncake"},
		{
			name: "BurstGPT", content: fixture(t, "burstgpt.csv"), format: "burstgpt", note: "read as seconds", skipped: skipped(skipNoOutput, 1, 4),
			want: rows("#472 >18", "#1087 >230 @40.5s", "#1360 >1647 @19m40.25s"),
		},
		{
			name: "BurstGPT's sessions stand alone, and a failure starts the clock", want: rows("#5 >1 @1s", "#9 >2 @2s"), skipped: skipped(skipNoOutput, 1, 2),
			content: lines("Timestamp,Session ID,Elapsed time,Request tokens,Response tokens", "1,a,1,3,0", "2,a,1,5,1", "3,a,1,9,2"),
		},
		{name: "Azure 2023", content: fixture(t, "azure.csv"), format: "azure", want: rows("#374 >44", "#1396 >109 @4.314579s", "#879 >55 @4.541877s")},
		{
			name: "Azure 2024", want: rows("#1 >2", "#3 >4 @990.07ms"),
			content: lines("TIMESTAMP,ContextTokens,GeneratedTokens", "2024-05-10 00:00:00.009930+00:00,1,2", "2024-05-10 00:00:01+00:00,3,4"),
		},
		{name: "segments win", content: `{"input_length": 30, "hash_ids": [9], "segments": [[18446744073709551615, 10], [2, 7]]}`, want: rows("#30 18446744073709551615:10 2:7")},
		{name: "segments end with the prompt", content: `{"input_length": 12, "segments": [[1, 10], [2, 7], [3, 1]]}`, want: rows("#12 1:10 2:2")},
		{name: "block size by key", content: `{"input_length": 30, "hash_ids": [1, 2], "block_size": 20}`, want: rows("#30 1:20 2:10")},
		{name: "block size by ratio", content: `{"input_length": 40, "hash_ids": [1, 2, 3]}`, want: rows("#40 1:16 2:16 3:8"), note: "stands for 16 tokens"},
		{name: "an odd block size", content: lines(`{"input_length": 300, "hash_ids": [1, 2, 3]}`, `{"input_length": 401, "hash_ids": [1, 2, 3, 4, 5]}`, `{"input_length": 100, "hash_ids": [1]}`, `{"input_length": 101, "hash_ids": [1, 2]}`, `{"input_length": 600, "hash_ids": [1, 2, 3, 4, 5, 6]}`), o: Options{Limit: 1}, want: rows("#300 1:100 2:100 3:100")},
		{name: "block size by flag", content: `{"input_length": 40, "hash_ids": [1, 2], "block_size": 20}`, o: Options{BlockTokens: 5}, want: rows("#40 1:5 2:5"), note: "too many ids or too few"},
		{name: "no block size fits", content: lines(`{"input_length": 600, "hash_ids": [1]}`, `{"input_length": 3, "hash_ids": [1, 2, 3]}`), want: rows("#600 1:512", "#3 1:3"), note: "512 tokens, as in Mooncake"},
		{name: "no input", content: lines(`{"input_length": 0}`, `{"input_length": 1}`), want: rows("#1"), skipped: skipped(skipNoInput, 1, 1)},
		{name: "sorted stably", content: timed("timestamp", "9", "5", "5", "7"), want: rows("#2", "#3", "#4 @2ms", "#1 @4ms"), note: "1 came after a later one, the first on line 3"},
		{
			name: "sessions sorted by time", want: rows("#3 | #1 @8ms", "#2 @4ms"),
			content: lines("timestamp,session_id,input_length", "9,a,1", "5,b,2", "1,a,3"),
		},
	})
}

func TestClocks(t *testing.T) {
	oneSecond := rows("#1", "#2 @1s")
	checkReads(t, []readCase{
		{name: "Unix seconds", content: timed("timestamp", "1700000000.1", "1700000001.1"), want: oneSecond, note: "seconds, since they are the size of Unix times"},
		{name: "Unix milliseconds", content: timed("timestamp", "1700000000000", "1700000001000"), want: oneSecond},
		{name: "Unix nanoseconds", content: timed("timestamp", "1700000000000000000", "1700000001000000000"), want: oneSecond},
		{name: "unit in the name", content: timed("Timestamp (s)", "1", "2"), want: oneSecond},
		{name: "unit by flag", content: timed("timestamp_ms", "1", "2"), o: Options{TimeUnit: time.Second}, want: oneSecond, note: "as --time-unit says"},
		{name: "fractions raise a doubt", content: timed("timestamp", "0.5", "1000.5"), want: oneSecond, note: "if they are seconds"},
		{name: "Bailian", content: lines("timestamp,parent_chat_id,input_length", "1,-1,1", "2,-1,2"), want: oneSecond},
		{name: "zones", content: timed("timestamp", "2024-05-10T05:30:00+05:30", "2024-05-10 00:00:01Z"), want: oneSecond},
		{name: "dots", content: timed("timestamp", "31.01.2024 23:59:59", "01.02.2024 00:00:00"), want: oneSecond},
		{name: "month names", content: timed("timestamp", "Jan 31, 2024 11:59:59 PM", "1 Feb 2024 00:00:00 UTC"), want: oneSecond},
		{name: "month first", content: timed("timestamp", "1/12/2024 23:59:59", "1/13/2024 0:00:00"), want: oneSecond},
		{name: "day first, shown late", content: timed("timestamp", "12/01/2024 23:59:59", "13/01/2024 00:00:00"), want: oneSecond},
		{name: "day first, shown early", content: timed("timestamp", "31/01/2024 23:59:59", "01/02/2024 00:00:00"), want: oneSecond},
		{name: "either order on one day", content: timed("timestamp", "01/02/2024 10:00:00", "01/02/2024 10:00:01"), want: oneSecond},
		{name: "ignored", content: timed("timestamp", "9", "soon"), o: Options{Untimed: true}, want: rows("#1", "#2")},
		{
			name: "window and speed", content: timed("timestamp_s", "100", "110", "114", "120"), o: Options{From: 10 * time.Second, To: 20 * time.Second, Speed: 2},
			want: rows("#2", "#3 @2s"), skipped: skipped(skipWindow, 2, 2),
		},
		{
			name: "a window cuts a session", content: lines("timestamp_s,session_id,input_length", "0,a,1", "1,a,2", "5,a,3"), o: Options{To: 5 * time.Second},
			want: rows("#1 | #2 @1s"), skipped: skipped(skipWindow, 1, 4),
		},
	})
}
