import io.airlift.units.Duration;
import io.trino.client.ClientSession;
import io.trino.client.OkHttpUtil;
import io.trino.client.StatementClient;
import io.trino.client.StatementClientFactory;
import java.net.URI;
import java.time.ZoneId;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.Optional;
import okhttp3.Interceptor;
import okhttp3.OkHttpClient;

/**
 * Signs in with Trino's own client, and prints whom the server took it for. Its arguments are a
 * server, a truststore, a user, the user's password and a token.
 */
public class SignIn {
    public static void main(String[] arguments) {
        String server = arguments[0], truststore = arguments[1], user = arguments[2];
        List<Interceptor> proofs = List.of(
                OkHttpUtil.basicAuth(user, arguments[3]),
                OkHttpUtil.tokenAuth(arguments[4]),
                OkHttpUtil.basicAuth(user, "wrong"));
        for (Interceptor proof : proofs) {
            OkHttpClient.Builder http = new OkHttpClient.Builder().addInterceptor(proof);
            Optional<String> none = Optional.empty();
            OkHttpUtil.setupSsl(http, none, none, none, Optional.of(truststore), none, none, false);
            ClientSession session = ClientSession.builder()
                    .server(URI.create(server))
                    .principal(Optional.of(user))
                    .source("java-test")
                    .timeZone(ZoneId.of("UTC"))
                    .locale(Locale.ENGLISH)
                    .clientRequestTimeout(Duration.valueOf("1m"))
                    .build();
            System.out.println(whoami(http.build(), session));
        }
        // The HTTP client's idle threads would keep the process alive.
        System.exit(0);
    }

    private static String whoami(OkHttpClient http, ClientSession session) {
        List<List<Object>> rows = new ArrayList<>();
        try (StatementClient client = StatementClientFactory.newStatementClient(http, session, "SELECT current_user")) {
            for (; client.isRunning(); client.advance()) {
                if (client.currentData().getData() != null) {
                    client.currentData().getData().forEach(rows::add);
                }
            }
            return rows.toString();
        }
        catch (RuntimeException refusal) {
            return refusal.getMessage();
        }
    }
}
