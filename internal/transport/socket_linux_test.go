package transport

import (
	"bytes"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"
)

// await polls the socket's state, since nothing signals a change but to its reader.
func await(t *testing.T, conn *stampedConn, what string, reached func(*sweptSocket) bool) {
	t.Helper()
	s := conn.socket.(*sweptSocket)
	for deadline := time.Now().Add(10 * time.Second); time.Now().Before(deadline); time.Sleep(ms) {
		s.mu.Lock()
		done := reached(s)
		s.mu.Unlock()
		if done {
			return
		}
	}
	t.Fatalf("never reached: %s", what)
}

func TestUnreadPacketsKeepTheirOwnTimes(t *testing.T) {
	near, far := socketPair(t)
	words := []string{"one", "two", "three"}
	for i, word := range words {
		must(far.Write([]byte(word)))
		await(t, near, "a queued packet", func(s *sweptSocket) bool { return len(s.packets) == i+1 })
	}
	var previous time.Time
	for _, word := range words {
		buffer := make([]byte, 64)
		n, arrival, err := near.receive(buffer)
		if err != nil || string(buffer[:n]) != word || !arrival.Kernel || !arrival.At.After(previous) {
			t.Errorf("got %q, %+v, %v; want %q after %s", buffer[:n], arrival, err, word, previous)
		}
		previous = arrival.At
	}
}

func TestFullQueueHoldsThePeerBackAndLosesNothing(t *testing.T) {
	near, far := socketPair(t)
	sent := make([]byte, 8<<20)
	must(rand.NewChaCha8([32]byte{}).Read(sent))
	go func() {
		_, _ = far.Write(sent)
		far.Close()
	}()
	await(t, near, "a full queue", func(s *sweptSocket) bool { return s.paused })
	time.Sleep(10 * tick)
	await(t, near, "a bounded queue", func(s *sweptSocket) bool { return len(s.data) <= maxQueuedBytes+len(receiver{}.buffer) })
	if got := must(io.ReadAll(near)); !bytes.Equal(got, sent) {
		t.Errorf("got %d bytes that differ from the %d sent", len(got), len(sent))
	}
}

func TestBusySweeperStillDeliversTheMiddleOfAStream(t *testing.T) {
	near, far := socketPair(t)
	s := near.socket.(*sweptSocket)
	const chunk = "2\r\n\n\n\r\n"
	read := make(chan string)
	go func() {
		buffer := make([]byte, 64)
		n, _ := near.Read(buffer)
		read <- string(buffer[:n])
	}()

	s.sweeper.mu.Lock()
	must(far.Write([]byte(chunk)))
	for deadline := time.Now().Add(10 * time.Second); len(s.sweeper.held) == 0 && time.Now().Before(deadline); {
		s.sweeper.busy, s.sweeper.released = true, time.Now().Add(-maxHold/2)
		s.sweeper.sweep()
	}
	held := len(s.sweeper.held)
	s.sweeper.mu.Unlock()
	if got := <-read; held != 1 || got != chunk {
		t.Errorf("held %d sockets, and read %q", held, got)
	}
}

func TestEndsInsideStream(t *testing.T) {
	for data, want := range map[string]bool{
		"9\r\ndata: x\n\n\r\n":          true,
		"3\r\n{}\n\r\n":                 true,
		"9\r\ndata: x\n\n\r\n0\r\n\r\n": false,
		"0\r\n\r\n":                     false,
		"\n\r\n":                        false,
		"HTTP/1.1 200 OK\r\n\r\n":       false,
		"data: x\n\n":                   false,
	} {
		if got := endsInsideStream([]byte(data)); got != want {
			t.Errorf("%q: got %t", data, got)
		}
	}
}

func TestCloseEndsABlockedWrite(t *testing.T) {
	near, _ := socketPair(t)
	time.AfterFunc(20*ms, func() { near.Close() })
	if _, err := near.Write(make([]byte, 64<<20)); err == nil {
		t.Error("a write that no one read succeeded")
	}
}

func TestGetPassesOverAConnectionThatTheServerClosed(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(tellProtocol))
	defer server.Close()
	pool := poolFor(t, server, Options{})
	dead := must(pool.Get(t.Context()))
	fetch(t, dead, server.URL)
	pool.Put(dead)
	server.CloseClientConnections()
	await(t, dead.socket, "the close", func(s *sweptSocket) bool { return s.err != nil })
	got := must(pool.Get(t.Context()))
	defer got.Close()
	if got == dead {
		t.Error("got the dead connection")
	}
}

func TestASocketIsYoungForItsFirstReads(t *testing.T) {
	near, far := socketPair(t)
	s := near.socket.(*sweptSocket).sweeper
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	for range readsBetweenYoung {
		defer must(newSweptSocket(must(net.Dial("tcp", listener.Addr().String())), s)).Close()
	}
	young := func() int {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.admitYoung()
		return s.young
	}
	near.arm(true)
	for read := range youngReads {
		if young() != 1 {
			t.Fatalf("not young at read %d", read)
		}
		must(far.Write([]byte("x")))
		must(near.Read(make([]byte, 1)))
	}
	if young() != 0 {
		t.Error("still young")
	}
	near.arm(true)
	if young(); near.Close() != nil || young() != 0 {
		t.Error("young after its close")
	}
}
