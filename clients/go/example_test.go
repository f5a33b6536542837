package hushtally_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"hushtally.example/hushtally"
)

func Example() {
	folder, err := os.MkdirTemp("", "telemetry") // A real app uses a folder that lasts.
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(folder)
	telemetry, err := hushtally.New(manifest, "https://example.org/v1/reports", folder, nil)
	if err != nil {
		log.Fatal(err)
	}
	defer telemetry.Close()

	telemetry.Set("shell", "bash") // This is dropped, since the person has not agreed yet.
	fmt.Println(telemetry.Pending()["shell"].Value)

	telemetry.Enable()
	telemetry.Set("shell", "zsh")
	telemetry.Add("plugins", "git")
	fmt.Println(telemetry.Pending()["shell"].Value, telemetry.Pending()["plugins"].Value)
	// Output:
	// <nil>
	// zsh [git]
}

func ExampleTelemetry_Flush() {
	telemetry, err := hushtally.NewForApp(manifest, "https://example.org/v1/reports", "mytool", nil)
	if err != nil {
		log.Fatal(err)
	}
	defer telemetry.Close()
	fmt.Println(telemetry.Flush(context.Background()), "reports were delivered")
}
