package chat_test

import (
	"fmt"
	"log"

	"tokenmeter/tokenizer/chat"
)

func Example() {
	// A model's tokenizer_config.json has a longer template of this kind.
	config := []byte(`{"bos_token": "<s>", "chat_template":
		"{{ bos_token }}{% for m in messages %}[{{ m.role }}] {{ m.content }} {% endfor %}[assistant]"}`)
	template, err := chat.FromConfig(config, nil)
	if err != nil {
		log.Fatal(err)
	}
	conversation, err := chat.ParseConversation([]byte(`{"messages": [{"role": "user", "content": "Why is the sky blue?"}]}`))
	if err != nil {
		log.Fatal(err)
	}
	prompt, err := template.Render(conversation)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(prompt.Text)
	// Output: <s>[user] Why is the sky blue? [assistant]
}
