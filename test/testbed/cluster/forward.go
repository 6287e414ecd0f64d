package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"k8s.io/cri-streaming/pkg/streaming/portforward"
)

// servePortForward answers with the streaming server that container runtimes use.
func (k *kubelet) servePortForward(w http.ResponseWriter, r *http.Request) {
	const idleTimeout, streamTimeout = time.Hour, 30 * time.Second
	portforward.ServePortForward(w, r, k, r.PathValue("namespace")+"/"+r.PathValue("pod"), "",
		&portforward.V4Options{}, idleTimeout, streamTimeout, portforward.SupportedProtocols)
}

// PortForward ends as containerd's does: once one direction has, the other gets a second.
func (k *kubelet) PortForward(ctx context.Context, pod, _ string, port int32, stream io.ReadWriteCloser) error {
	address, listens := k.ports.Load(fmt.Sprintf("%s:%d", pod, port))
	if !listens {
		return fmt.Errorf("dial tcp4 127.0.0.1:%d: connect: connection refused", port)
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp4", address.(string))
	if err != nil {
		return err
	}
	defer conn.Close()
	ended := make(chan error, 2)
	relay := func(to io.Writer, from io.Reader) {
		_, err := io.Copy(to, from)
		ended <- err
	}
	go relay(stream, conn)
	go relay(conn, stream)
	err = <-ended
	select {
	case later := <-ended:
		return errors.Join(err, later)
	case <-time.After(time.Second):
		return err
	}
}
