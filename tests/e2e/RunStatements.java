import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.datatype.jdk8.Jdk8Module;
import io.airlift.units.Duration;
import io.trino.client.ClientSession;
import io.trino.client.Column;
import io.trino.client.QueryStatusInfo;
import io.trino.client.StatementClient;
import io.trino.client.StatementClientFactory;
import java.net.URI;
import java.time.ZoneId;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import okhttp3.OkHttpClient;

/**
 * Runs the JSON list of statements on standard input in one session of Trino's own client, which
 * its JDBC driver is built on, and prints a JSON list of their outcomes.
 */
public class RunStatements {
    /** A statement with more rows than this is closed before its end. */
    private static final int MOST_ROWS = 100_000;

    private final OkHttpClient http = new OkHttpClient();
    private ClientSession session;

    public static void main(String[] arguments) throws Exception {
        ObjectMapper json = new ObjectMapper().registerModule(new Jdk8Module());
        RunStatements runner = new RunStatements(URI.create(arguments[0]));
        List<Map<String, Object>> outcomes = new ArrayList<>();
        for (String sql : json.readValue(System.in, String[].class)) {
            outcomes.add(runner.run(sql));
        }
        json.writeValue(System.out, outcomes);
        // The HTTP client's idle threads would keep the process alive.
        System.exit(0);
    }

    private RunStatements(URI server) {
        session = ClientSession.builder()
                .server(server)
                .principal(Optional.of("test"))
                .source("java-test")
                .timeZone(ZoneId.of("Asia/Tokyo"))
                .locale(Locale.ENGLISH)
                .properties(Map.of("query_max_run_time", "300s"))
                .clientRequestTimeout(Duration.valueOf("1m"))
                .build();
    }

    private Map<String, Object> run(String sql) {
        Map<String, Object> outcome = new HashMap<>();
        List<List<Object>> rows = new ArrayList<>();
        outcome.put("rows", rows);
        try (StatementClient client = StatementClientFactory.newStatementClient(http, session, sql)) {
            outcome.put("id", client.currentStatusInfo().getId());
            for (; client.isRunning(); client.advance()) {
                if (client.currentData().getData() != null) {
                    client.currentData().getData().forEach(rows::add);
                }
                if (rows.size() > MOST_ROWS) {
                    rows.clear();
                    return outcome;
                }
            }
            QueryStatusInfo last = client.finalStatusInfo();
            if (last.getError() != null) {
                outcome.put("error", last.getError().getErrorName());
                outcome.put("message", last.getError().getFailureInfo().toException().getMessage());
                return outcome;
            }
            outcome.put("types", last.getColumns().stream().map(Column::getType).toList());
            outcome.put("updateType", last.getUpdateType());
            outcome.put("updateCount", last.getUpdateCount());
            // The JDBC driver heeds changes to the session only from an update.
            if (last.getUpdateType() != null) {
                follow(client);
            }
        }
        return outcome;
    }

    private void follow(StatementClient client) {
        Map<String, String> properties = new HashMap<>(session.getProperties());
        properties.putAll(client.getSetSessionProperties());
        properties.keySet().removeAll(client.getResetSessionProperties());
        Map<String, String> prepared = new HashMap<>(session.getPreparedStatements());
        prepared.putAll(client.getAddedPreparedStatements());
        prepared.keySet().removeAll(client.getDeallocatedPreparedStatements());

        ClientSession.Builder next = ClientSession.builder(session).properties(properties).preparedStatements(prepared);
        client.getSetCatalog().ifPresent(next::catalog);
        client.getSetSchema().ifPresent(next::schema);
        if (client.getStartedTransactionId() != null || client.isClearTransactionId()) {
            next.transactionId(client.getStartedTransactionId());
        }
        session = next.build();
    }
}
