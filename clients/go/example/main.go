// Example is an app with the metrics that `hushtally init` suggests.
//
// Usage:
//
//	example MANIFEST URL FOLDER
package main

import (
	"fmt"
	"log"
	"os"
	"path/filepath"

	"hushtally.example/hushtally"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 4 {
		log.Fatal("usage: example MANIFEST URL FOLDER")
	}
	manifest, err := os.ReadFile(os.Args[1]) // A real app embeds it.
	if err != nil {
		log.Fatal(err)
	}
	folder, err := filepath.Abs(os.Args[3])
	if err != nil {
		log.Fatal(err)
	}
	// A real app calls NewForApp with its name.
	telemetry, err := hushtally.New(manifest, os.Args[2], folder, nil)
	if err != nil {
		log.Fatal(err)
	}
	defer telemetry.Close()

	if consent := telemetry.Consent(); consent == hushtally.Unasked || consent == hushtally.Outdated {
		telemetry.Enable() // A real app first asks, with telemetry.Notice().
	}
	telemetry.Set("shell", "zsh")
	telemetry.Segment("crashed", "1.5")
	telemetry.Add("features", "lint")
	telemetry.Sample("startup_ms", 412)
	telemetry.FlushInBackground()
	fmt.Println("The app has done its work.")
}
