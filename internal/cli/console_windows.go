package cli

import "golang.org/x/sys/windows"

// enableEscapes asks a Windows console to act on escapes instead of printing them.
func enableEscapes(fd int) bool {
	var mode uint32
	console := windows.Handle(fd)
	return windows.GetConsoleMode(console, &mode) == nil &&
		windows.SetConsoleMode(console, mode|windows.ENABLE_VIRTUAL_TERMINAL_PROCESSING) == nil
}

func writeInBackground() {}
