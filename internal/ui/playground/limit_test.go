package playground

import (
	"slices"
	"testing"

	"tokenmeter/internal/meter"
)

func TestLimitsLeaveAnAnswerTheRoomThatThereIs(t *testing.T) {
	for _, c := range []struct {
		context int
		input   meter.Count
		want    []int
	}{
		{2048, meter.Count{N: 1678, Source: meter.Server}, []int{370, 366, 306, 16}},
		{2048, meter.Count{N: 1678, Source: meter.Estimate}, []int{2048, 366, 306, 16}},
		{4096, meter.Count{N: 9000, Source: meter.Tokenizer}, []int{4096, 16}},
		{32768, meter.Count{N: 1678, Source: meter.Server}, []int{4096}},
		{0, meter.Count{N: 1678, Source: meter.Server}, []int{4096}},
	} {
		if got := new(Ask).limits(c.context, c.input); !slices.Equal(got, c.want) {
			t.Errorf("%+v in a context of %d: got %v, want %v", c.input, c.context, got, c.want)
		}
	}
}
