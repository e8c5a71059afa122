package example;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.google.protobuf.ByteString;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.util.List;

/** Puts a cache behind the standard input. */
public final class Main {
  private Main() {}

  /** Answers each line with one. */
  public static void main(String[] arguments) throws IOException, InterruptedException {
    if (arguments.length != 3) {
      System.err.println("Arguments: HOST:PORT,... KEYSPACE PREFIX");
      System.exit(2);
    }
    try (var nodes = new Nodes(List.of(arguments[0].split(",")));
        var cache = new Cache(nodes, arguments[1], ByteString.copyFromUtf8(arguments[2]));
        var input = new BufferedReader(new InputStreamReader(System.in, UTF_8))) {
      for (String line; (line = input.readLine()) != null; ) {
        System.out.println(execute(cache, line.split(" ", 3)));
      }
    }
  }

  private static String execute(Cache cache, String[] words) throws InterruptedException {
    if (words.length == 2 && words[0].equals("get")) {
      Cache.Answer answer = cache.get(ByteString.copyFromUtf8(words[1]));
      return (answer.fromMemory() ? "memory: " : "cluster: ")
          + answer.value().map(ByteString::toStringUtf8).orElse("(none)");
    } else if (words.length == 3 && words[0].equals("put")) {
      cache.put(ByteString.copyFromUtf8(words[1]), ByteString.copyFromUtf8(words[2]));
    } else if (words.length == 2 && words[0].equals("delete")) {
      cache.delete(ByteString.copyFromUtf8(words[1]));
    } else {
      return "say `get KEY`, `put KEY VALUE` or `delete KEY`";
    }
    return "ok";
  }
}
