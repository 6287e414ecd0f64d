package sim

import (
	"encoding/binary"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func stampMessage(tb testing.TB, at time.Time) []byte {
	received := unix.NsecToTimespec(at.UnixNano())
	header := unix.Cmsghdr{Level: unix.SOL_SOCKET, Type: unix.SCM_TIMESTAMPNS}
	header.SetLen(unix.CmsgLen(binary.Size(received)))
	message, err := binary.Append(nil, binary.NativeEndian, struct {
		Header   unix.Cmsghdr
		Received unix.Timespec
	}{header, received})
	if err != nil {
		tb.Fatal(err)
	}
	return message
}

func TestReadStamp(t *testing.T) {
	now := time.Now()
	got := readStamp(stampMessage(t, now.Add(-3*ms)), now)
	expect(t, "age", now.Sub(got.at), 3*ms)
	expect(t, "from the kernel", got.kernel, true)
	expect(t, "a stamp in the future is used", readStamp(stampMessage(t, now.Add(ms)), now).kernel, false)
	expect(t, "no stamp is used", readStamp(nil, now).kernel, false)
}

func FuzzReadStamp(f *testing.F) {
	now := time.Now()
	f.Add(stampMessage(f, now))
	f.Fuzz(func(t *testing.T, control []byte) {
		expect(t, "in the future", readStamp(control, now).at.After(now), false)
	})
}
