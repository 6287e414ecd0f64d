package load

import "runtime"

// MostCollectionRoom is as much as SpaceOutCollections is worth giving.
const MostCollectionRoom = 64 << 20

// SpaceOutCollections lets that much more garbage gather between collections, until stop is
// called. A small heap is collected many times a second, and on one core each time delays
// whatever is due. The runtime has no setting for a least heap, so this holds a block that is
// never touched, and takes no memory itself.
func SpaceOutCollections(bytes int) (stop func()) {
	ballast := make([]byte, bytes)
	return func() { runtime.KeepAlive(ballast) }
}
